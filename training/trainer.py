"""The method, one step at a time."""

import math
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from gaussian_model.columns import FEATURES, add_parameter, model_of, table_of
from gaussian_model.densify.budget import BudgetStrategy
from gaussian_model.densify.classic import ClassicStrategy
from gaussian_model.densify.mcmc import McmcStrategy
from gaussian_model.densify.rows import sort_by_place
from gaussian_model.densify.strategy import Strategy
from gaussian_model.model import GaussianModel
from gaussian_model.optimizer import TableAdam
from gaussian_model.table import GaussianTable, NewRows
from gaussian_model.table_pass import TablePass
from rasterizer import Camera
from rasterizer.frame import FrameOptions, lasting_buffers
from rasterizer.losses import photo_loss
from scene.capture import View
from teachers.target_set import TargetSet
from training.features.distiller import Distiller
from training.plan import Plan
from training.rates import means_rate_at, rates_at
from training.settings import TrainSettings
from training.supply import Supply
from training.view_order import ViewOrder

STRATEGIES = {"budget": BudgetStrategy, "classic": ClassicStrategy, "mcmc": McmcStrategy, "none": Strategy}
FLOATER_NEARS = 8  # within so many near distances of a camera, errors draw fewer new Gaussians


class StepReport(NamedTuple):
    """The losses stay on the device, so that a step waits for neither."""

    photo_totals: Tensor | None  # [loss, L1, SSIM, mean squared error]; None with frozen geometry
    feature_shares: Tensor | None  # they add up to the feature loss; None in a step without one
    visible: int


class Trainer:
    views_at_once = 1  # one for each process

    def __init__(
        self,
        settings: TrainSettings,
        plan: Plan,
        first: GaussianModel,
        views: list[View],
        targets: TargetSet | None,
        supply: Supply,
    ) -> None:
        self.settings, self.plan, self.supply = settings, plan, supply
        self.step = 0  # how many are done
        self.frozen = settings.init is not None
        self.distiller = None if targets is None else Distiller(settings.features, targets, views, supply)
        self.order = ViewOrder(self.distiller.views if self.distiller and self.frozen else views, settings.seed)
        self._adopt(table_of(first, supply.device, frozen=self.frozen))
        if not self.frozen:
            sort_by_place(self.table, plan.densify.extent)
        self._like = first.select(torch.arange(0))
        self._background = torch.tensor(first.background, dtype=torch.float32, device=supply.device)
        self._top_degree = math.isqrt(first.sh.shape[1]) - 1
        self._cameras = {view: view.camera.seen_from(first.origin) for view in views}
        self._coarse_camera = cache(lambda camera: camera.resized(_halved(camera.width), _halved(camera.height)))
        self._buffers = lasting_buffers(supply.device)
        self._photos = supply.photos()
        self._coarse_photos = supply.photos(_halved)

    def train_step(self) -> StepReport:
        if self.step:  # only now, so that a model is never saved or scored straight after a split or a reset
            self.strategy.after_step(self.step, means_rate_at(self.step, self.settings, self.plan))
        if self.distiller and self.step >= self.plan.feature_start and FEATURES not in self.table:
            self._add_features(self.distiller)
        self.step += 1
        return self._descend(self.step)

    def model(self) -> GaussianModel:
        """The Gaussians as they are now. It shares their memory, so later steps change it."""
        return replace(model_of(self.table, self._like), decoder=self.distiller.decoder if self.distiller else None)

    def state(self) -> dict[str, Tensor]:
        """All that the next steps depend on. View order and random draws follow from the seed and the step."""
        state = {f"table/{self.table.new_rows(name).value}/{name}": column for name, column in self.table.items()}
        state |= {f"steps/{name}": torch.tensor(count) for name, count in self.optimizer.steps.items()}
        if self.distiller:
            state |= {f"distiller/{name}": tensor for name, tensor in self.distiller.state().items()}
        return state | {"step": torch.tensor(self.step)}

    def load_state(self, state: dict[str, Tensor]) -> None:
        """Before the first step."""

        def part(prefix: str) -> dict[str, Tensor]:
            return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}

        self._adopt(GaussianTable(len(state["table/inherit/means"]), self.supply.device))
        for new_rows in NewRows:
            for name, column in part(f"table/{new_rows.value}/").items():
                self.table.add_column(name, column, new_rows)
        self.optimizer.steps = Counter({name: int(count) for name, count in part("steps/").items()})
        if self.distiller:
            self.distiller.load_state(part("distiller/"))
        self.step = int(state["step"])

    def _descend(self, step: int) -> StepReport:
        view, distiller = self.order[step], self.distiller
        later = range(step + self.views_at_once, self.plan.iterations + 1, self.views_at_once)
        is_coarse = step <= self.plan.coarse_steps and not self.frozen
        distils = distiller is not None and FEATURES in self.table and distiller.targets.has(view)
        totals = shares = None

        rendering = self._render(view, step, is_coarse=is_coarse, with_features=distils)
        if distiller and distils:
            shares = distiller.backward(rendering, view, map(self.order.__getitem__, later))
        if not self.frozen:
            photo = (self._coarse_photos if is_coarse else self._photos).get(view, map(self.order.__getitem__, later))
            totals, d_rgb = photo_loss(rendering.rgb, photo.rgb, photo.valid, self.settings.loss.ssim_weight)
            rendering.backward(d_rgb, with_statistics=self.strategy.wants_statistics(step))
        self._update(step, rendering, totals)
        if step == self.plan.coarse_steps:
            self._coarse_photos = self._photos  # frees the small ones
        return StepReport(totals, shares, rendering.frame.visible)

    def _update(self, step: int, rendering: TablePass, totals: Tensor | None) -> None:
        rates = rates_at(step, self.settings, self.plan, self.distiller.rate_unit if self.distiller else 1.0)
        self.optimizer.step(rendering.gradients, rates, totals)

    def _render(self, view: View, step: int, *, is_coarse: bool = False, **wanted: bool) -> TablePass:
        camera: Camera = self._cameras[view]
        if is_coarse:
            camera = self._coarse_camera(camera)
        opacity_penalty, scale_penalty = self.strategy.penalties(step)
        options = FrameOptions(
            near=self._like.near,
            sh_degree=min(step // self.plan.sh_every, self._top_degree),
            antialiased=self._like.antialiased,
            activate=True,
            dense=False,
            opacity_penalty=opacity_penalty,
            scale_penalty=scale_penalty,
            usual_depth=FLOATER_NEARS * self._like.near,
        )
        return self._new_pass(camera, options, **wanted)

    def _new_pass(self, camera: Camera, options: FrameOptions, **wanted: bool) -> TablePass:
        buffers = None if wanted.get("keep_weights") else self._buffers
        return TablePass(self.table, camera, options, self._background, buffers=buffers, **wanted)

    def _add_features(self, distiller: Distiller) -> None:
        start = self.table.count, self.plan.feature_dim, self.settings.speedup, self.settings.seed
        if self.step == 0 and self.settings.features.loss == "l1" and not self.frozen:
            features = distiller.start_from_zero(*start)
        else:
            features = distiller.start_from_lift(*start, lambda view: self._render(view, 0, keep_weights=True))
        add_parameter(self.table, FEATURES, features)

    def _adopt(self, table: GaussianTable) -> None:
        self.table = table
        self.optimizer = TableAdam(table, sparse=self.settings.optimizer.sparse)
        self.strategy = STRATEGIES["none" if self.frozen else self.settings.densify.strategy](table, self.plan.densify)


def _halved(side_px: int) -> int:
    return (side_px + 1) // 2
