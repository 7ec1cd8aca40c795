"""Splitting a selection into separate things."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gaussian_model.object_table import Role
from semantics.objects.catalog import Catalog, SceneObject
from semantics.settings import SelectSettings
from utils.connected_components import connected_components


def find_instances(
    catalog: Catalog, selected: Tensor, numbers: Tensor, settings: SelectSettings
) -> tuple[SceneObject, ...]:
    """The things among the selected superpoints, bool [P], from the objects that chose them, int64 [K], best first.

    Those that lie together are one thing, as a bicycle's wheels and frame are, unless they are twins, or both are
    furniture or sure things, and they stand side by side.
    """
    shown = selected & (catalog.masses > 0)
    numbers = numbers[catalog.members[numbers] @ shown.float() > 0]
    if len(numbers) == 0:
        return ()
    is_thing, areas = catalog.roles[numbers] == Role.THING, catalog.areas[numbers]
    looks = catalog.table.pooled[catalog.ids[numbers]]
    is_like = (looks @ looks.T > settings.twin_cosine) & (areas[:, None] > settings.twin_areas * areas)
    for is_whole in (catalog.stands[numbers], is_thing & (catalog.confidences[numbers] > settings.sure_thing)):
        is_like |= is_whole & is_whole[:, None]
    is_near, is_concentric = _lie_together(catalog, numbers, shown, settings)
    is_linked = is_concentric | (is_near & ~(is_like & is_like.T))
    labels = connected_components(is_linked.cpu().nonzero(), len(numbers))
    fragments = [numbers[(labels == label).to(numbers.device)] for label in dict.fromkeys(labels.tolist())]
    owners = _owners(catalog, fragments, selected)
    return tuple(catalog.instance(fragments[each].tolist(), owners == each) for each in owners[shown].unique().tolist())


def _lie_together(
    catalog: Catalog, numbers: Tensor, selected: Tensor, settings: SelectSettings
) -> tuple[Tensor, Tensor]:
    """bool [K, K] each, by the fragments' selected superpoints: they are near each other, and in one place."""
    centers, radii = (part[selected] for part in catalog.superpoint_shapes)
    members = catalog.members[numbers][:, selected]
    centers = centers - centers.median(dim=0).values
    weights = normalize(members * catalog.masses[selected].sqrt(), p=1, dim=1)
    spreads = (weights * torch.hypot(torch.cdist(weights @ centers, centers), radii)).sum(dim=1)
    scales = (spreads[:, None] * spreads).sqrt()
    is_near = []
    for superpoints, reach in zip(members.bool(), settings.widest_gap * scales, strict=True):
        gaps = torch.cdist(centers, centers[superpoints]).amin(dim=1) if superpoints.any() else radii + torch.inf
        is_near.append((weights * (gaps < reach[:, None])).sum(dim=1) >= settings.near_side)
    distances = torch.cdist(weights @ centers, weights @ centers)
    is_concentric = distances < settings.same_place * scales
    return torch.stack(is_near) | torch.stack(is_near).T, is_concentric


def _owners(catalog: Catalog, fragments: list[Tensor], selected: Tensor) -> Tensor:
    """int64 [P]: each selected superpoint goes to the first instance that holds it, or the nearest. Others -1."""
    holds = torch.stack([catalog.members[numbers].any(dim=0) for numbers in fragments]) & selected
    owners, centers = holds.byte().argmax(dim=0), catalog.superpoint_shapes[0]
    held, loose = holds.any(dim=0) & (catalog.masses > 0), selected & ~holds.any(dim=0)
    if held.any() and loose.any():
        centers = centers - centers[held][0]
        owners[loose] = owners[held][torch.cdist(centers[loose].nan_to_num(0, 0, 0), centers[held]).argmin(dim=1)]
    return owners.masked_fill(~selected, -1)
