"""How long objects are, and how long what a phrase names usually is. Both are logarithms of metres."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.object_table import Role
from semantics.objects.catalog import Catalog
from semantics.things.naming import Naming
from semantics.things.sizes import UsualSizes

_NEAREST_NOUNS = 0.01  # of cosine: the temperature at which a phrase takes after them
_PART_VOTE = 1e-3  # for the scale, against a thing's


class Lengths:
    """The scale is the one at which the things best fit their nouns, so any unit will do."""

    def __init__(self, catalog: Catalog, naming: Naming) -> None:
        sizes = UsualSizes.of(tuple(naming.words))
        metres = torch.from_numpy(sizes.of_noun @ np.nanmax(sizes.metres, axis=1)).to(catalog.masses)
        self._by_noun = torch.stack([metres.log().where(metres > 0, 0), (metres > 0).float()], dim=1)
        (usual, known), spreads = self._mean(naming.chances), _log_spreads(catalog)
        scales, order = (usual[:, 0] - spreads).sort(stable=True)
        votes = (known[:, 0] * catalog.support**2 * (_PART_VOTE + (catalog.roles == Role.THING)))[order].cpu()
        self.of_objects = spreads + scales[int((votes.cumsum(dim=0) < votes.sum() / 2).sum())]  # by the weighted median

    def of_phrases(self, cosines: Tensor) -> tuple[Tensor, Tensor]:
        """[Q, 1] each, from their cosines [Q, V] to the nouns: the length, and in 0..1 how far it is known."""
        return self._mean((cosines / _NEAREST_NOUNS).softmax(dim=1))

    def _mean(self, chances: Tensor) -> tuple[Tensor, Tensor]:
        sums, known = (chances @ self._by_noun).split(1, dim=1)
        return sums / known.clamp_min(1e-9), known


def _log_spreads(catalog: Catalog) -> Tensor:
    """[O]: the mean logarithm of the distance from each object's centre, which strays hardly move."""
    objects, superpoints = (catalog.table.members[catalog.ids] & (catalog.masses > 0)).nonzero().T
    centers, radii, weights = (part[superpoints].double() for part in (*catalog.superpoint_shapes, catalog.masses))

    def means(values: Tensor, weights: Tensor) -> Tensor:
        """A GPU adds in any order, which float64 hides from float32."""
        columns = F.pad(values, (0, 1), value=1) * weights[:, None]
        sums = columns.new_zeros(len(catalog), columns.shape[1]).index_add_(0, objects, columns)
        return sums[:, :-1] / sums[:, -1:]

    distances = torch.ones_like(radii)
    for _ in range(3):  # Weiszfeld's steps towards the geometric median
        offsets = centers - means(centers, weights / distances)[objects]
        distances = torch.hypot(offsets.norm(dim=1), radii).clamp_min(1e-9)
    return means(distances.log()[:, None], weights.sqrt())[:, 0].float().nan_to_num(0, 0, 0)
