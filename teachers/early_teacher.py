"""A built-in teacher that gets ready while poses are solved. Its targets must wait for the solved lens."""

from concurrent.futures import Future, ThreadPoolExecutor

import torch

from teachers.extraction import Teacher, load_teacher, model_identity
from teachers.settings import DEFAULT_MODELS, Identity, TeacherSettings

_TRIAL_BLOCKS, _TRIAL_BLOCK_PX = (3, 4), 64


class EarlyTeacher:
    def __init__(self, settings: TeacherSettings, device: torch.device) -> None:
        self._name = settings.resolved_name(is_built_in_scene=False)
        self._settings, self._device = settings, device
        self._loading: Future[Teacher] | None = None

    def begin(self) -> None:
        if self._name in DEFAULT_MODELS:
            thread = ThreadPoolExecutor(1, thread_name_prefix="teacher")
            self._loading = thread.submit(self._ready, model_identity(self._name, self._settings))
            thread.shutdown(wait=False)

    def take(self) -> Teacher | None:
        """Once, so that it is freed with its last user. Raises the error of its loading."""
        loading, self._loading = self._loading, None
        return loading.result() if loading else None

    def _ready(self, identity: Identity) -> Teacher:
        """The first photo takes a second longer than the others, as the GPU's kernels are loaded."""
        teacher = load_teacher(identity, self._device)
        if "masks" in identity:
            return teacher
        blocks = torch.randint(256, (1, *_TRIAL_BLOCKS, 3), generator=torch.Generator().manual_seed(0))
        photo = blocks.byte().repeat_interleave(_TRIAL_BLOCK_PX, dim=1).repeat_interleave(_TRIAL_BLOCK_PX, dim=2)
        with torch.inference_mode():
            teacher(photo.to(self._device))
        return teacher
