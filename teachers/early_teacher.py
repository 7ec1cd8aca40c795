"""A built-in teacher that gets ready while poses are checked or solved. Its targets must wait for a solved lens."""

from concurrent.futures import Future, ThreadPoolExecutor

import torch

from teachers.extraction import Teacher, load_teacher, model_identity
from teachers.models.pretrained import is_downloaded
from teachers.settings import DEFAULT_MODELS, Identity, TeacherSettings

_TRIAL_BLOCKS, _TRIAL_BLOCK_PX = (3, 4), 64


class EarlyTeacher:
    def __init__(self, settings: TeacherSettings, device: torch.device) -> None:
        self._name = settings.resolved_name(is_built_in_scene=False)
        self._settings, self._device = settings, device
        self._loading: Future[Teacher] | None = None

    def begin(self) -> None:
        if self._name in DEFAULT_MODELS:
            self._loading = load_in_background(model_identity(self._name, self._settings), self._device, tries=True)

    def take(self) -> Future[Teacher] | None:
        """Once, so that it is freed with its last user."""
        loading, self._loading = self._loading, None
        return loading


def load_in_background(identity: Identity, device: torch.device, tries: bool = False) -> Future[Teacher]:
    """The first photo takes a second longer than the others, as the GPU's kernels are loaded. So it `tries` one."""

    def load() -> Teacher:
        teacher = load_teacher(identity, device)
        if tries and "masks" not in identity:
            blocks = torch.randint(256, (1, *_TRIAL_BLOCKS, 3), generator=torch.Generator().manual_seed(0))
            photo = blocks.byte().repeat_interleave(_TRIAL_BLOCK_PX, dim=1).repeat_interleave(_TRIAL_BLOCK_PX, dim=2)
            with torch.inference_mode():
                teacher(photo.to(device))
        if device.type == "cuda":  # another stream will read the weights
            torch.cuda.current_stream(device).synchronize()
        return teacher

    if not all(is_downloaded(str(identity[key])) for key in ("model", "mask_model", "detector") if key in identity):
        loading: Future[Teacher] = Future()
        loading.set_result(load())  # on this thread, where Ctrl-C stops a download
        return loading
    thread = ThreadPoolExecutor(1, thread_name_prefix="teacher")
    loading = thread.submit(load)
    thread.shutdown(wait=False)
    return loading
