"""What the kernels take."""

MAX_GAUSSIANS = 2**30 - 1
MAX_CHANNELS = 4096
SH_COUNTS = (1, 4, 9, 16)
PRECISIONS = ("auto", "fp32")
