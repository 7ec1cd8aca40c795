"""The photos on the device, at the size that the steps are at."""

from torch import Tensor
from torch.nn.functional import interpolate

from scene.capture import Photo, View
from scene.detail import photo_sharpness
from training.resolution_schedule import scaled
from training.view_loader import ViewLoader


class PhotoCache:
    """Smaller photos are made from the full ones, so that each is decoded once. Only those of one scale are kept."""

    def __init__(self, loader: ViewLoader, views: list[View]) -> None:
        self._all_fit = sum(4 * view.camera.width * view.camera.height for view in views) <= loader.room_bytes
        self.scale = self._kept_scale = 1.0
        self._device, self._upcoming, self._room = loader.device, loader.upcoming, loader.room_bytes
        self.sharpness: dict[View, tuple[float, float]] = {}  # of the photos that were decoded so far
        self._full = loader.cache(self._load, self._on_device)
        self._kept: dict[View, Photo] = {}

    def get(self, view: View) -> Photo:
        if self.scale != self._kept_scale:
            self._kept, self._kept_scale = {}, self.scale
        if (photo := self._kept.get(view)) is not None:
            return photo
        photo = self._full.get(view, self._upcoming())
        if self.scale != 1:
            photo = _resized(photo, self.scale)
            if len(self._kept) * photo.rgb.nbytes < self._room:
                self._kept[view] = photo
        return photo

    def _load(self, view: View) -> Photo:
        photo = view.load_photo()
        if view not in self.sharpness:
            self.sharpness[view] = photo_sharpness(photo)
        return self._on_device(photo) if self._all_fit else photo  # so that no step waits for the copy

    def _on_device(self, photo: Photo) -> Photo:
        valid = None if photo.valid is None else photo.valid.contiguous().to(self._device)
        return Photo(photo.rgb.contiguous().to(self._device), valid)


def _resized(photo: Photo, scale: float) -> Photo:
    size = [scaled(side, scale) for side in photo.rgb.shape[:2]]

    def filtered(planes: Tensor, mode: str) -> Tensor:
        return interpolate(planes[None].float(), size, mode=mode, antialias=True)[0]

    rgb = filtered(photo.rgb.permute(2, 0, 1), "bicubic").add_(0.5).clamp_(0, 255).byte().permute(1, 2, 0)
    return Photo(rgb.contiguous(), None if photo.valid is None else filtered(photo.valid[None], "bilinear")[0] > 0.999)
