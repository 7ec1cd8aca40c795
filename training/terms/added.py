"""The terms that a user adds to a run, and all that is done for them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gaussian_model.optimizer import TensorAdam
from gaussian_model.step_rendering import StepRendering
from rasterizer import Camera
from scene.capture import View
from training.distributed.local import Placement
from training.terms.term import Term, TermContext
from training.trainable import State, Update, counts_of, joined, part_of, state_of_counts
from training.view_loader import ViewLoader
from utils.user_error import UserError

_TAKEN_NAMES = ("photo", "features", "cameras", "l1", "total")  # by the usual terms and curves


class AddedTerms(torch.nn.Module):
    def __init__(
        self,
        terms: Sequence[Term],
        context: TermContext,
        placement: Placement,
        loader: ViewLoader,
        has_depth_term: bool,
    ) -> None:
        super().__init__()
        self._placement, uses = placement, Counter(_TAKEN_NAMES + ("depth",) * has_depth_term)
        for term in terms:
            name = re.sub(r"\W", "_", term.name or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(term).__name__).lower())
            uses[name] += 1
            self._modules[name if uses[name] == 1 else f"{name}_{uses[name]}"] = term
            term.context, term.loaded, term.trained_columns = context, loader.tensors(term.load), ()
            term.setup()
        self.to(context.device)
        self._trained = {name: each for name, each in self.named_parameters() if each.requires_grad and each.numel()}
        for name, tensor in self._trained.items():
            if tensor.dtype != torch.float32:
                raise UserError(f"the term's parameter '{name}' is {tensor.dtype}; make it torch.float32.")
            tensor.data = placement.ranks.broadcast(tensor.detach().contiguous())
        self._adam = TensorAdam(self._trained, placement.dropped)
        self.by_name: dict[str, Term] = dict(self._modules)  # type: ignore[arg-type]
        self._painters = [term for term in terms if type(term).adjust_picture is not Term.adjust_picture]

    def camera(self, camera: Camera, view: View, step: int) -> Camera:
        for term in self.by_name.values():
            camera = term.adjust_camera(camera, view, step)
        return camera

    def paint(self, rendering: StepRendering, view: View, step: int) -> None:
        for term in self._painters:
            rendering.rgb = term.adjust_picture(rendering.rgb, view, step)

    def total(self, losses: dict[str, Any]) -> Tensor | None:
        """Its first value is finite if the photo's loss and all of these terms' are."""
        total = losses.get("photo")
        for name in filter(losses.__contains__, self.by_name):
            if not isinstance(loss := losses[name], Tensor) or loss.numel() != 1:
                found = f"shape {list(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
                raise UserError(f"term '{name}' returned {found}; return a tensor with one value, or None.")
            value = loss.detach().to(self._placement.device, torch.float32).view(1)
            total = value if total is None else total + value
        return total

    def update(self, update: Update) -> None:
        """Adam on the terms' own parameters."""
        if self._trained:
            own = {name: tensor.grad.contiguous() for name, tensor in self._trained.items() if tensor.grad is not None}
            learning_rate = partial(self._learning_rate, update.steps[-1])
            self._placement.descend(self._adam, own, learning_rate, len(update.steps), update.loss)
            for name in own:
                self._trained[name].grad = None

    def state(self) -> State:
        steps = state_of_counts(self._adam.steps)
        return joined({"values/": self.state_dict(), "moments/": self._adam.moments, "steps/": steps})

    def load_state(self, state: State) -> None:
        try:
            self.load_state_dict(part_of(state, "values/"))
        except RuntimeError as error:
            cause = " ".join(str(error).split("\n", 1)[-1].split())
            raise UserError(f"the terms differ from the checkpoint's: {cause} Resume with the run's own.") from error
        self._adam.moments = part_of(state, "moments/")
        self._adam.steps = counts_of(part_of(state, "steps/"))

    def _learning_rate(self, step: int, name: str) -> float:
        term, _, parameter = name.partition(".")
        return self.by_name[term].rate(parameter, step)
