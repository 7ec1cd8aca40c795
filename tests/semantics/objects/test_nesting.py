from dataclasses import replace

import pytest
import torch

from semantics.blend import blend
from semantics.objects.catalog import Catalog
from semantics.objects.find import find_objects
from semantics.objects.observation import Observation
from teachers.masks.named_masks import intersect_masks
from teachers.targets import Masks
from tests.blob_run import blob_run

GROUPS = [(0,), (1,), (2,), (3,), (0, 2), (0, 1, 2, 3)]  # of blobs
BLOB = torch.arange(600) // 150


@pytest.fixture
def catalog(tmp_path, ring_cameras, device):
    """From masks of each group. One view also has a mask that no other has, and another lacks the pair's."""
    model, observations = blob_run(tmp_path, ring_cameras).model, []
    for number, camera in enumerate(ring_cameras(7, width=64, height=48, elevation=0.3)):
        shown = blend(model, torch.eye(4)[BLOB], camera)
        groups = {0: [*GROUPS, (1, 3)], 3: GROUPS[:4] + GROUPS[5:]}.get(number, GROUPS)
        masks = torch.stack([shown[list(group)].sum(dim=0) > 0.4 for group in groups])
        ids, members = intersect_masks(masks)
        embeddings = torch.eye(7)[[[*GROUPS, (1, 3)].index(group) for group in groups]].half()
        observations.append(Observation.of(camera, Masks(ids.int(), members, embeddings)))
    model = model.to(torch.device(device))
    table = find_objects(model, observations, torch.tensor([0.0, 0, 1]), seed=0)
    return Catalog(replace(model, objects=table), table, lambda _: None)


def blobs_of(thing):
    return thing and tuple((thing.rows.view(4, 150).float().mean(dim=1) > 0.5).nonzero()[:, 0].tolist())


def test_what_several_views_agree_on_nests_by_containment(catalog):
    parents = {blobs_of(thing): blobs_of(thing.parent) for thing in catalog.objects}
    pair, everything = GROUPS[4:]
    assert parents == {(0,): pair, (2,): pair, (1,): everything, (3,): everything, pair: everything, everything: None}
    assert len(catalog) == len(GROUPS)
    for thing in catalog.objects:
        assert all(child.parent == thing for child in thing.children)
        assert thing.parent is None or thing in thing.parent.children
        assert GROUPS[catalog.table.pooled[thing.id].argmax()] == blobs_of(thing)
        assert torch.equal(thing.indices.sort().values, thing.rows.nonzero()[:, 0].cpu())


def test_a_pick_gives_an_object_that_holds_the_pixel_or_none(catalog, ring_cameras):
    camera = ring_cameras(elevation=0.3)[0]
    assert 0 in blobs_of(catalog.pick(camera, 7, 12)) and 1 in blobs_of(catalog.pick(camera, 22, 12))
    assert catalog.pick(camera, 0, 0) is None
