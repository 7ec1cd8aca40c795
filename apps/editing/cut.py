"""A run parted along a selection's outline: the thing, and the scene that it leaves."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from apps.editing.feet import find_feet
from apps.editing.fill.inpaint import inpaint
from apps.editing.outline import Outline, find_outline
from apps.editing.regroup import along_outline
from gaussian_model.model import INVENTED, GaussianModel
from rasterizer import Camera
from runs.run import Run
from semantics.field import FeatureField
from semantics.up_direction import up_of
from utils.listed import listed


@dataclass(frozen=True)
class Part:
    model: GaussianModel
    sources: Tensor  # int64: the run's row for each of its Gaussians
    notes: tuple[str, ...] = ()


class Cut:
    """Unless it is `clean`, it follows the selection to the Gaussian. Those in `fixed` always keep their side."""

    def __init__(self, run: Run, selected: Tensor, fixed: Tensor | None, *, clean: bool, fill: bool = False) -> None:
        self._run, self._selected, self._fill, self._clean = run, selected, fill, clean
        self._fixed = fixed = torch.zeros_like(selected) if fixed is None else fixed
        self._outline = Outline(selected, torch.zeros_like(selected), [], [])
        if clean or fill:
            cameras = [_on_host(named.camera).seen_from(run.model.origin) for named in run.cameras]
            model, up = _at_zero(run.model), up_of(run).float()
            with _few_threads(model):
                self._outline = find_outline(model, selected, fixed, cameras, up, clean=clean)
        self.rows = self._outline.rows  # bool [N]

    def trimmed(self) -> GaussianModel:
        """The whole model, in which the thing's Gaussians keep to its outline."""
        return self._outline.trimmed(self._run.model) if self._clean else self._run.model

    def regrouped(self, model: GaussianModel) -> GaussianModel:
        return along_outline(model, self._selected, self.rows)

    def thing(self) -> Part:
        sources = self.rows.nonzero()[:, 0]
        return Part(self.regrouped(self.trimmed()).select(sources), sources)

    def rest(self) -> Part:
        outline, whole = self._outline, self.regrouped(self._run.model)
        is_gone = outline.rows | outline.floaters
        if self._clean:
            is_gone = is_gone | (find_feet(self._run.model, self._selected) & ~self._fixed)
        sources = (~is_gone).nonzero()[:, 0]
        model = _at_zero(outline.cleared(whole) if self._clean else whole).select(sources)
        invented, trained, unfilled = model.invented, _at_zero(whole.bare()), 0
        for thing in outline.things if self._fill and len(model) else []:
            own = thing.near.survey.near[thing.rows.to(sources.device)]
            with _few_threads(model):
                inpainted = inpaint(model, trained.select(own), trained, thing.near.survey)
            model, sources, unfilled = inpainted.model, sources[inpainted.sources], unfilled + inpainted.is_open
        notes = self._about_what_is_upon()
        if added := len(model) - len(invented):
            invented = torch.cat([invented, invented.new_ones(added)])
            model = replace(model, columns=model.columns | {INVENTED: invented})
            notes.append(f"Filled the surface that it hid with {added:,} invented Gaussians.")
        if unfilled:
            what = (
                "it" if len(outline.things) == unfilled else f"{unfilled} of its {len(outline.things)} separate parts"
            )
            notes.append(f"Found no flat surface to continue beside {what}, so what no photo saw there is not filled.")
        return Part(replace(model, origin=whole.origin), sources, tuple(notes))

    def _about_what_is_upon(self) -> list[str]:
        upon = self._outline.upon
        if not upon:
            return []
        search = None if self._run.model.features is None else FeatureField.of(self._run).objects
        named = {} if search is None else {each.id: each for each in search.catalog.objects}
        names = [named[own].title if own in named else f"a group of {count:,} Gaussians" for count, own in upon]
        return [f"Left resting on nothing: {listed(names)}."]


@contextmanager
def _few_threads(model: GaussianModel) -> Iterator[None]:
    """Beside a GPU the CPU has only small sums to do, for which many threads wait on each other more than they work."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if model.means.is_cuda else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _at_zero(model: GaussianModel) -> GaussianModel:
    """In its own frame, where float32 is enough."""
    return replace(model, origin=(0.0, 0.0, 0.0))


def _on_host(camera: Camera) -> Camera:
    return replace(camera, world_to_camera=camera.world_to_camera.detach().cpu())
