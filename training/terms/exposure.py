"""Each photo's exposure and white balance."""

import math
from collections.abc import Callable

import numpy as np

from gaussian_model.step_rendering import StepRendering
from rasterizer.fused.losses import photo_loss
from rasterizer.fused.view_sums import EXPOSURE_SUMS, Exposure, exposure_steps
from scene.camera_moves import without_drift
from scene.capture import View
from training.placement.ranks import Ranks
from training.plan import Plan
from training.settings import RefineSettings
from training.terms.per_view import DRIFT_FROM, PerViewTerm
from training.terms.point_gains import fit_log_gains
from training.terms.sightings import Sightings
from training.terms.term import TermContext

STOP = math.log(2)
MOST_STOPS = 4  # either way, so that a black frame cannot darken all others through the mean
UNCONFIRMED_NOISES = 1.5  # errors that the points cannot confirm must be so many times exposure_noise
TOLD_NOISES = 2  # the summary tells of a drift of so many times exposure_noise
LEAST_OWN = 0.35  # if less of the gains' spread is each photo's own, the exposure drifts
LIGHT_STOPS = (0.11, 0.06)  # how much a scene's light usually changes during a capture, in brightness and in colour
LIGHT_VIEWS = 20  # and over how many views


class ExposureTerm(PerViewTerm):
    """A row of values is the logarithms of three gains in linear light as the points give them, and the rounds' change.

    Both have a mean of zero. The photo term's kernel applies them.
    """

    def __init__(
        self,
        context: TermContext,
        ranks: Ranks,
        plan: Plan,
        settings: RefineSettings,
        sightings: Callable[[], Sightings | None],
    ) -> None:
        super().__init__(context, ranks, plan, settings, sightings, (EXPOSURE_SUMS, 6))
        self._use_values()

    @property
    def log_gains(self) -> np.ndarray:
        return self.values[:, :3] + self.values[:, 3:]

    def gains_of(self, view: View) -> tuple[float, ...] | None:
        return self._gains.get(view) if self.is_fitting else None

    def exposure_of(self, view: View) -> Exposure | None:
        return Exposure.of(self._gains[view], self.sums[view]) if self.is_fitting else None

    def forward(self, rendering: StepRendering, view: View, step: int) -> None:
        """The look is apart from the photo term, so that it leaves no trace in a good capture's model."""
        if self.is_looking:
            photo = self.context.photo(view)
            photo_loss(rendering.plain_rgb(), photo.rgb, photo.valid, 0.0, Exposure.of((1.0,) * 3, self.sums[view]))

    def metrics(self) -> dict[str, float]:
        change = {"exposure_change_stops": float(np.abs(self.log_gains.mean(axis=1)).mean() / STOP)}
        return change | ({"exposure_drifts": True} if self._keeps_drift and not self.is_fitting else {})

    def _update(self, sums: np.ndarray, rate_fraction: float) -> None:
        steps = exposure_steps(sums)
        if self.is_looking and not self._begin(steps - steps.mean(axis=0)):
            return
        first, change = np.split(self.values, 2, axis=1)
        change = change + rate_fraction * self._settings.exposure_rate * steps.clip(-STOP, STOP)
        change = _centered(first + (without_drift(change) if self._keeps_drift else change)) - first
        self.values = np.hstack([first, change])

    def _begin(self, steps: np.ndarray) -> bool:
        """Decide on the first steps what is to be done. True if that is to take them."""
        mends_drift, size, noise = self._settings.drift, float(steps.std()), STOP * self._settings.exposure_noise
        if not mends_drift and (steps[1:] * steps[:-1]).sum() > DRIFT_FROM * np.square(steps).sum():
            self._keeps_drift = size > TOLD_NOISES * noise
            return False  # even its jitter is mostly the camera following what it sees, as it does in new views
        found = self._from_points(fit_log_gains) if size >= noise else None
        if found is None:
            self.is_fitting = size >= UNCONFIRMED_NOISES * noise
            return self.is_fitting
        own = _centered(found if mends_drift else without_changing_light(found))
        drifts = bool(own.std() < LEAST_OWN * _centered(found).std())
        self.is_fitting = not drifts and bool(own.std() >= noise)
        self.values[:, :3] = own * self.is_fitting
        self._keeps_drift = not mends_drift if self.is_fitting else drifts and size > TOLD_NOISES * noise
        return False

    def _use_values(self) -> None:
        self._gains = dict(zip(self.context.views, map(tuple, np.exp(self.log_gains).tolist()), strict=True))


def without_changing_light(log_gains: np.ndarray) -> np.ndarray:
    """The part of [M, 3] that is each photo's own. New views share the rest with their neighbours along the path.

    A Wiener filter, with the likeliest sizes of the two parts, for brightness and for colour.
    """
    count, brightness = len(log_gains), log_gains.mean(axis=1, keepdims=True)
    spectrum = 2 * LIGHT_VIEWS / (1 + np.square(2 * LIGHT_VIEWS * np.sin(np.arange(count) * np.pi / (2 * count))))
    own = np.geomspace(1e-5, 10, 40)[:, None, None]
    kept = np.zeros_like(log_gains)
    for part, stops in zip((brightness, log_gains - brightness), LIGHT_STOPS, strict=True):
        waves = np.fft.rfft(np.vstack([part, part[::-1]]), axis=0, norm="ortho")[:count]
        total = own + np.square(STOP * stops * np.geomspace(1, 30, 12))[:, None] * spectrum
        costs = (np.log(total) + np.square(np.abs(waves)).mean(axis=1) / total)[..., 1:].sum(axis=2)
        likeliest = np.unravel_index(costs.argmin(), costs.shape)
        kept += np.fft.irfft(waves * (own / total)[likeliest][:, None], 2 * count, axis=0, norm="ortho")[:count]
    return kept


def _centered(log_gains: np.ndarray) -> np.ndarray:
    limited = log_gains.clip(-MOST_STOPS * STOP, MOST_STOPS * STOP)
    return limited - limited.mean(axis=0)
