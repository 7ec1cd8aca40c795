"""Splitting a selection into separate things."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from semantics.objects.catalog import Catalog, SceneObject
from semantics.settings import SelectSettings
from utils.connected_components import connected_components
from utils.first_of_each import first_of_each


def find_instances(
    catalog: Catalog, selected: Tensor, fits: Tensor, things: Tensor, settings: SelectSettings
) -> tuple[SceneObject, ...]:
    """The things among the selected superpoints, bool [P], best first. `fits` [O] are the objects' own scores.

    `things` are the numbers of the whole things in it, best first. The rest is tiled with objects, largest first.
    Those that lie together are one thing, as a bicycle's wheels and frame are, unless they are twins, or both are
    furniture or sure things. What is left over joins the nearest, so that they add up.
    """
    if not (shown := selected & (catalog.masses > 0)).any():
        return ()
    rest = shown & ~catalog.members[things].any(dim=0)
    numbers = torch.cat([things, _fragments(catalog, rest, settings)]) if rest.any() else things
    if len(numbers) == 1:
        return (catalog.instance(numbers.tolist(), selected),)
    is_thing = torch.arange(len(numbers), device=numbers.device) < len(things)
    fits, areas, looks = fits[numbers], catalog.areas[numbers], catalog.table.pooled[catalog.ids[numbers]]
    is_like = (looks @ looks.T > settings.twin_cosine) & (areas[:, None] > settings.twin_areas * areas)
    is_like &= fits > settings.twin_fit
    for is_whole in (
        is_thing & catalog.stands[numbers],
        is_thing & (catalog.confidences[numbers] > settings.sure_thing),
    ):
        is_like |= is_whole & is_whole[:, None]
    gaps = torch.where(is_thing & is_thing[:, None], settings.thing_gap, settings.widest_gap)
    is_linked = _lie_together(catalog, numbers, shown, gaps, settings) & ~(is_like & is_like.T)
    labels = connected_components(is_linked.cpu().nonzero(), len(numbers))
    groups = [(labels == label).nonzero()[:, 0].tolist() for label in labels.unique()]

    fits, areas, confidences = (part.cpu() for part in (fits, areas, catalog.confidences[numbers]))
    fits, confidences = (torch.stack([part[group].max() for group in groups]) for part in (fits, confidences))
    areas = torch.stack([areas[group].sum() for group in groups])
    ranked = (fits + 0.2 * confidences + 0.03 * areas.log()).argsort(descending=True, stable=True).tolist()
    is_sound = (areas >= settings.least_area * areas[ranked[0]]) & (fits >= settings.least_fit * fits[ranked[0]])
    is_sound[ranked[0]] = True
    fragments = [numbers[groups[index]] for index in ranked if is_sound[index] or groups[index][0] < len(things)]
    owners = _owners(catalog, fragments, selected)
    return tuple(catalog.instance(fragments[each].tolist(), owners == each) for each in owners[shown].unique().tolist())


def _fragments(catalog: Catalog, selected: Tensor, settings: SelectSettings) -> Tensor:
    """int64 [K]: objects that hardly overlap and lie mostly in the selection."""
    inside = catalog.members @ (selected * catalog.masses) / catalog.sizes
    fitting = inside >= inside.max().clamp(max=settings.least_selected)
    fitting &= catalog.confidences >= settings.least_confidence * (catalog.confidences * fitting).max()
    merits = torch.where(fitting, catalog.sizes * inside**3 * catalog.confidences, -1)
    order = merits.argsort(descending=True, stable=True)[: int(fitting.sum())]
    members, sizes = catalog.members[order], catalog.sizes[order]
    return order[
        first_of_each((members * catalog.masses) @ members.T > settings.most_overlap * sizes.minimum(sizes[:, None]))
    ]


def _lie_together(
    catalog: Catalog, numbers: Tensor, selected: Tensor, gaps: Tensor, settings: SelectSettings
) -> Tensor:
    """bool [K, K], judged on the fragments' selected superpoints."""
    centers, radii = (part[selected] for part in catalog.superpoint_shapes)
    members = catalog.members[numbers][:, selected]
    centers = centers - centers.median(dim=0).values
    weights = normalize(members * catalog.masses[selected].sqrt(), p=1, dim=1)
    spreads = (weights * torch.hypot(torch.cdist(weights @ centers, centers), radii)).sum(dim=1)
    reaches = gaps * (spreads[:, None] * spreads).sqrt()
    is_near = []
    for superpoints, reach in zip(members.bool(), reaches, strict=True):
        gaps = torch.cdist(centers, centers[superpoints]).amin(dim=1) if superpoints.any() else radii + torch.inf
        is_near.append((weights * (gaps < reach[:, None])).sum(dim=1) >= settings.near_side)
    return torch.stack(is_near) | torch.stack(is_near).T


def _owners(catalog: Catalog, fragments: list[Tensor], selected: Tensor) -> Tensor:
    """int64 [P]: each selected superpoint goes to the first instance that holds it, or the nearest. Others -1."""
    holds = torch.stack([catalog.members[numbers].any(dim=0) for numbers in fragments]) & selected
    owners, centers = holds.byte().argmax(dim=0), catalog.superpoint_shapes[0]
    held, loose = holds.any(dim=0) & (catalog.masses > 0), selected & ~holds.any(dim=0)
    if held.any() and loose.any():
        centers = centers - centers[held][0]
        owners[loose] = owners[held][torch.cdist(centers[loose].nan_to_num(0, 0, 0), centers[held]).argmin(dim=1)]
    return owners.masked_fill(~selected, -1)
