"""One scene trained by several processes, each of which owns a share of the Gaussians."""
