"""Each training photo's exposure and white balance, at almost no cost to a step.

A step only has a kernel add to its view's row of sums. After each round of passes, the host reads all rows at once and
takes one step of Newton's method for every view. One early round only looks: if the capture is good, that is the last.
"""

import math

import numpy as np
import torch
from torch import Tensor

from rasterizer.fused.losses import photo_loss
from rasterizer.fused.view_sums import EXPOSURE_SUMS, Exposure, exposure_steps
from scene.capture import Capture, Photo, View, sums_by_photo
from training.distributed.ranks import Ranks
from training.plan import Plan
from training.refinement.observations import Observations
from training.refinement.point_gains import fit_log_gains
from training.settings import RefineSettings
from training.terms.term import TermContext
from training.trainable import State, Update

STOP = math.log(2)
MOST_STOPS = 4  # either way, so that a black frame cannot darken all others through the mean
UNCONFIRMED_NOISES = 1.5  # errors that the points cannot confirm must be so many times exposure_noise
FEWEST_ROUND_STEPS = 48
MOST_ROUNDS = 64
LOOK_AT, FULL_STEPS_UNTIL, LAST_ROUND_AT = 0.06, 0.5, 0.92  # as fractions of the schedule
EARLIEST_LOOK = 200  # before this step, and in the first round, the errors are the model's

Gains = tuple[float, ...]  # from the model's red, green and blue to a photo's, in linear light


class ExposureFit:
    """A row of `values` is the logarithms of three gains as the points give them, and the rounds' change to those.

    Both have a mean of zero, and are the same on every rank. The photo term's kernel applies them.
    """

    def __init__(
        self, context: TermContext, capture: Capture, ranks: Ranks, plan: Plan, settings: RefineSettings
    ) -> None:
        self.context, self._capture, self._ranks, self._settings = context, capture, ranks, settings
        count, self._schedule_steps = len(context.views), plan.means_decay_steps  # which a continued run keeps
        passes = max(math.ceil(FEWEST_ROUND_STEPS / count), self._schedule_steps // count // MOST_ROUNDS)
        start = max(LOOK_AT * self._schedule_steps, EARLIEST_LOOK) if settings.start is None else settings.start
        self._round_steps = passes * count  # a step of Newton's is a ratio of sums, so a view may count more than once
        self._look_round = max(math.ceil(start / self._round_steps), 2)
        self._sums = torch.zeros(count, EXPOSURE_SUMS, dtype=torch.int64, device=context.device)
        self._sums_of = dict(zip(context.views, self._sums.unbind(), strict=True))
        self.values = np.zeros((count, 6))
        self.gains: dict[View, Gains] = {}  # empty unless the look found errors
        self.held_out_gains: dict[View, Gains] = {}  # emptied when `gains` change
        self._rounds = 0  # that have ended

    @property
    def log_gains(self) -> np.ndarray:
        return self.values[:, :3] + self.values[:, 3:]

    def exposure_of(self, view: View) -> Exposure | None:
        return Exposure.of(self.gains[view], self._sums_of[view]) if self.gains else None

    def look(self, rgb: Tensor, photo: Photo, view: View) -> None:
        """The look is apart from the photo's loss, so that it leaves no trace in a good capture's model."""
        if self._rounds + 1 == self._look_round:
            photo_loss(rgb, photo.rgb, photo.valid, 0.0, Exposure.of((1.0,) * 3, self._sums_of[view]))

    def update(self, update: Update) -> None:
        rounds, progress = update.steps[-1] // self._round_steps, update.steps[-1] / self._schedule_steps
        if rounds == self._rounds:
            return
        has_looked, self._rounds = self._rounds + 1 == self._look_round, rounds
        if not (has_looked or self.gains) or progress >= LAST_ROUND_AT:
            return
        steps = exposure_steps(sums_by_photo(self.context.views, self._all_sums().cpu().numpy()))
        self._sums.zero_()
        step_size = self._settings.exposure_rate * min((1 - progress) / (1 - FULL_STEPS_UNTIL), 1)
        if has_looked and not self._begin(steps, step_size):
            return
        if not has_looked:
            self._step(steps, step_size)
        self.gains, self.held_out_gains = by_view(self.context.views, self.log_gains), {}

    def metrics(self) -> dict[str, float]:
        return {"exposure_change_stops": float(np.abs(self.log_gains.mean(axis=1)).mean() / STOP)}

    def state(self) -> State:
        stage = torch.tensor([self._rounds, self._look_round, bool(self.gains)])
        return {"values": torch.tensor(self.values), "sums": self._all_sums(), "stage": stage}

    def load_state(self, state: State) -> None:
        self.values = state["values"].cpu().numpy().copy()
        self._rounds, self._look_round, is_fitting, *_ = state["stage"].tolist()
        self.gains = by_view(self.context.views, self.log_gains) if is_fitting else {}
        if self._ranks.is_rank_zero:
            self._sums.copy_(state["sums"])

    def _begin(self, steps: np.ndarray, step_size: float) -> bool:
        """Start from the points' gains, or else from the look's steps. False if the capture is good as it is."""
        size, noise = (steps - steps.mean(axis=0)).std(), STOP * self._settings.exposure_noise
        found = self._ranks.from_rank_zero(self._from_points) if size >= noise else None
        if found is not None and found.std() >= noise:
            views = self.context.views  # those of a panorama share its exposure
            self.values[:, :3] = sums_by_photo(views, found) / sums_by_photo(views, np.ones_like(found))
        elif found is None and size >= UNCONFIRMED_NOISES * noise:
            self._step(steps, step_size)
        else:
            return False
        return True

    def _from_points(self) -> np.ndarray | None:
        observations = Observations.of(self._capture, self.context.photo, self.context.device)
        return None if observations is None else _centered(fit_log_gains(observations))

    def _step(self, steps: np.ndarray, step_size: float) -> None:
        self.values[:, 3:] = _centered(self.log_gains + step_size * steps.clip(-STOP, STOP)) - self.values[:, :3]

    def _all_sums(self) -> Tensor:
        return self._sums if self._ranks.size == 1 else self._ranks.all_reduce(self._sums)


def by_view(views: list[View], log_gains: np.ndarray) -> dict[View, Gains]:
    return dict(zip(views, map(tuple, np.exp(log_gains).tolist()), strict=True))


def _centered(log_gains: np.ndarray) -> np.ndarray:
    limited = log_gains.clip(-MOST_STOPS * STOP, MOST_STOPS * STOP)
    return limited - limited.mean(axis=0)
