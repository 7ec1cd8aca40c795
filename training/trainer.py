"""Feature 3DGS (Zhou et al., 2024), one step at a time."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, lru_cache, partial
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
from gaussian_model.step_rendering import StepRendering
from gaussian_model.table_pass import TablePass
from rasterizer import Camera
from rasterizer.frame import FrameOptions, reused_buffers
from scene.capture import View
from teachers.custom import CustomTeacher
from training.distributed import shards
from training.distributed.local import Placement, StepReport
from training.learning_rates import means_learning_rate_at
from training.photo_cache import PhotoCache
from training.plan import Plan
from training.refinement.refinement import Refinement
from training.resolution_schedule import scale_at, scaled
from training.scale_limit import ScaleLimit
from training.terms.added import AddedTerms
from training.terms.decoded_l1 import DecodedL1Term
from training.terms.depth import DepthTerm
from training.terms.encoded_l2 import EncodedL2Term
from training.terms.photo import PhotoTerm
from training.terms.term import Term, TermContext
from training.trainable import State, Trainable, Update, joined, part_of
from training.trained_table import TrainedTable
from training.training_data import TrainingData
from training.view_loader import ViewLoader
from training.view_order import ViewOrder
from utils.seeded import seeded

STRATEGIES = {"budget": BudgetStrategy, "classic": ClassicStrategy, "mcmc": McmcStrategy, "none": Strategy}
FEATURE_TERMS = {"l1": DecodedL1Term, "l2": EncodedL2Term}
FLOATER_NEARS = 8  # within so many near distances of a camera, errors draw fewer new Gaussians
EXACT_EVERY = 4  # steps, so that what rough frames leave out is trained too
_UNSEEDED = nullcontext()
_SEED_STRIDE = 0x9E3779B9  # odd, and far from any usual seed in the 32 bits that the CPU's generator reads


class Extensions(NamedTuple):
    terms: Sequence[Term] = ()
    strategy: Strategy | None = None
    teacher: CustomTeacher | None = None


class Trainer:
    """A step is one view. K ranks take K steps in one update, and each one's table holds its shard of the model."""

    def __init__(self, data: TrainingData, plan: Plan, placement: Placement, extensions: Extensions) -> None:
        settings, views, device = data.settings, data.capture.train_views, placement.device
        self.settings, self.plan, self.placement = settings, plan, placement
        self.step = self._densified = 0  # how many are done, and of how many the strategy has been told
        self.batch = range(0)  # the steps of the last update
        self.frozen = settings.init is not None
        self._has_users_code = bool(extensions.terms) or extensions.strategy is not None
        self._exact_steps = (plan.feature_start, *settings.save_at, plan.iterations)  # no update reaches across these

        whole, ranks = data.first_within(plan), placement.ranks
        rows = shards.own_rows(len(whole), ranks, keep_order=self.frozen)
        first = whole.select(torch.arange(rows.start, rows.stop, rows.step)) if ranks.size > 1 else whole
        self._like, self.table = first.select(torch.arange(0)), table_of(first, device, frozen=self.frozen)
        if not self.frozen:
            sort_by_place(self.table, plan.densify.extent)
        self.strategy = extensions.strategy or STRATEGIES["none" if self.frozen else settings.densify.strategy]()
        means_learning_rate = partial(means_learning_rate_at, settings=settings, plan=plan)
        with self._seeded(0, is_strategy=True):
            self.strategy.attach(self.table, shards.own_plan(plan.densify, ranks), means_learning_rate, ranks.size)
        self._after_step = self._seeded_after_step if extensions.strategy else self.strategy.after_step

        self._target_views = data.target_views()
        trained_on = self._target_views if self.frozen else views
        self.order = ViewOrder(trained_on, settings.seed, plan.iterations, ranks.size, spread=plan.spread_views)
        self._loader = loader = ViewLoader(device, self.order.upcoming)
        self._photos = PhotoCache(loader, views)
        self._background = torch.tensor(first.background, dtype=torch.float32, device=device)
        self._options = lru_cache(2)(partial(_frame_options, self._like, settings.precision))
        self._top_degree, self._buffers = math.isqrt(first.sh.shape[1]) - 1, reused_buffers(device)

        index = {view: number for number, view in enumerate(views)}.__getitem__
        context = TermContext(views, index, self._photos.get, self.table, device, plan.iterations, plan.densify.extent)
        self._camera = cache(partial(_step_camera, first.origin))
        feature_term = FEATURE_TERMS[settings.features.loss]
        self.features = feature_term(settings, plan, data.targets, placement, loader) if data.targets else None
        depth, added = DepthTerm(context, plan.depth_weight, loader) if plan.depth_weight else None, extensions.terms
        with self._seeded(0):
            self.added = AddedTerms(added, context, placement, loader, depth is not None) if added else None
        self.refinement = Refinement(data, plan, context, ranks, self._photos)
        exposure, blur = self.refinement.exposure, self.refinement.blur
        photo = None if self.frozen else PhotoTerm(context, settings.loss, exposure, blur)

        fused = {"features": self.features, "photo": photo, "depth": depth}
        self._terms = {name: term.forward for name, term in fused.items() if term}  # past Module's hooks, for speed
        self._terms |= self.added.by_name if self.added else {}
        with_columns = [self.features, *added] if self.features else added
        max_angle = plan.densify.max_angle
        by_prefix: dict[str, Trainable | None] = {  # of their keys in a checkpoint
            "": TrainedTable(self.table, with_columns, settings, plan, placement.dropped),
            "scale_limit/": ScaleLimit(self.table, views, first.origin, max_angle) if max_angle else None,
            "distiller/": self.features,
            "terms/": self.added,
            "refinement/exposure/": exposure,
            "refinement/blur/": blur,
        }
        self._trainables = {prefix: each for prefix, each in by_prefix.items() if each is not None}

    def train_step(self) -> StepReport:
        """One update. The report is of this rank's view."""
        view, step = self._begin_step()
        with self._seeded(step):
            rendering = self._render(view, step)
            losses = {name: term(rendering, view, step) for name, term in self._terms.items()}
        update, report = self._backward(rendering, losses)
        for trainable in self._trainables.values():
            trainable.update(update)
        return report

    def join_features(self) -> None:
        def weigh(view: View) -> TablePass:
            return self._new_pass(self._camera(view, 1.0), 0, with_features=False, keep_all=True)

        assert self.features is not None
        size, is_untrained = (self.table.count, self.plan.feature_dim), self.step == 0 and not self.frozen
        add_parameter(self.table, FEATURES, self.features.first_features(size, self._target_views, weigh, is_untrained))

    def model(self) -> GaussianModel:
        """This rank's Gaussians as they are now. It shares their memory, so later steps change it."""
        parameters = self._like.parameters | (self.added.state_dict() if self.added else {})
        decoder = self.features.decoder if self.features else None
        return replace(model_of(self.table, self._like), decoder=decoder, parameters=parameters)

    def state(self) -> State:
        """All that the next steps depend on. View order and random draws follow from the seed and the step."""
        self._densify_up_to(self.step - 1)  # on any number of ranks, only the last step's is then still to come
        state = joined({prefix: trainable.state() for prefix, trainable in self._trainables.items()})
        return state | {"step": torch.tensor(self.step)}

    def load_state(self, state: State) -> None:
        """Before the first step."""
        for prefix, trainable in self._trainables.items():
            trainable.load_state(part_of(state, prefix))
        self.step = int(state["step"])
        self._densified = max(self.step - 1, 0)
        self._balance()

    def end_steps(self) -> None:
        """Free what only steps need, to make room for objects and scores. The model and the state remain."""
        self._loader.close()
        self._buffers = reused_buffers(self.placement.device)

    def close(self) -> None:
        """Free the device's memory, although the caller's terms and strategy still refer to this trainer."""
        self._loader.close()
        self.table.clear()
        vars(self).clear()

    def _seeded(self, step: int, *, is_strategy: bool = False) -> AbstractContextManager[None]:
        """What a user's term or strategy draws from PyTorch's own generator follows from the seed and the step."""
        if not self._has_users_code:
            return _UNSEEDED
        return seeded((self.settings.seed + (2 * step + is_strategy) * _SEED_STRIDE) % 2**64, self.placement.device)

    def _begin_step(self) -> tuple[View, int]:
        """This rank's view and step. Densifying only now, no model is saved or scored straight after a split."""
        self._densify_up_to(self.step)
        if self.features and self.step >= self.plan.feature_start and FEATURES not in self.table:
            self.join_features()
        self.batch, step = self.placement.ranks.next_steps(self.step, self._exact_steps)
        self.step = self.batch[-1]
        return self.order.take(step), step

    def _render(self, view: View, step: int) -> StepRendering:
        self._photos.scale = scale = scale_at(self.plan.levels, step)
        camera, added = self._camera(view, scale), self.added
        with_features = self.features is not None and FEATURES in self.table and self.features.targets.has(view)
        if added is None:
            with_depth = view.has_depth and "depth" in self._terms
            rough = self.plan.rough_steps and step % EXACT_EVERY != 0
            table_pass = self._new_pass(camera, step, rough, with_features=with_features, with_depth=with_depth)
            return StepRendering(table_pass)
        camera = added.camera(camera, view, step)
        rendering = StepRendering(self._new_pass(camera, step, with_features=with_features, keep_all=True))
        added.paint(rendering, view, step)
        return rendering

    def _backward(self, rendering: StepRendering, given: dict[str, Tensor | None]) -> tuple[Update, StepReport]:
        losses = {name: loss for name, loss in given.items() if loss is not None}
        total = self.added.total(losses) if self.added else losses.get("photo")
        with_statistics, views = self.strategy.wants_statistics(self.batch[0]), len(self.batch)
        options = {
            "with_statistics": with_statistics,
            "views": views,
            "for_sparse_adam": self.settings.optimizer.sparse,
        }
        gradients = rendering.backward(losses.values(), loss=total, **options)
        if self.added:
            losses = {name: loss.detach() for name, loss in losses.items()}
        report = StepReport(losses, rendering.table_pass.frame.visible, self.table.count, self.placement.dropped)
        return Update(self.batch, gradients, total), report

    def _new_pass(self, camera: Camera, step: int, rough: bool = False, **wanted: bool) -> TablePass:
        degree = min(step // self.plan.sh_every, self._top_degree)
        options = self._options(degree, rough, *self.strategy.penalties(step))
        return self.placement.new_pass(self.table, camera, options, self._background, buffers=self._buffers, **wanted)

    def _densify_up_to(self, last: int) -> None:
        while self._densified < last:
            self._densified = step = self._densified + 1
            self._after_step(step)
            if step % self.plan.densify.every == 0:
                self._balance()

    def _seeded_after_step(self, step: int) -> None:
        with self._seeded(step, is_strategy=True):
            self.strategy.after_step(step)

    def _balance(self) -> None:
        if not self.frozen:
            shards.balance(self.table, self.placement.ranks, self.plan.densify.max_gaussians)


def _frame_options(
    like: GaussianModel, precision: str, sh_degree: int, rough: bool, opacity: float, scale: float
) -> FrameOptions:
    penalties = {"opacity_penalty": opacity, "scale_penalty": scale, "usual_depth": FLOATER_NEARS * like.near}
    return FrameOptions(
        like.near,
        sh_degree,
        like.antialiased,
        precision == "auto",
        activate=True,
        dense=False,
        rough=rough,
        cull_features=False,  # Adam lets none into the table that is not finite
        **penalties,
    )


def _step_camera(origin: tuple[float, float, float], view: View, scale: float) -> Camera:
    camera = view.camera.seen_from(origin)
    return camera if scale == 1 else camera.resized(scaled(camera.width, scale), scaled(camera.height, scale))
