import torch

from semantics.objects.catalog import Catalog
from semantics.objects.choice import Chooser
from semantics.objects.likeness import Similarities
from semantics.objects.weights import weights_of
from tests.made_objects import with_an_object_for_each_ball


def presence(catalog, similarity, others):
    own = torch.tensor([similarity, others, others])[:, None].expand(-1, 2)
    similarities = Similarities(own, torch.ones_like(own), torch.tensor(1.0), torch.tensor(False))
    return float(Chooser(catalog, weights_of(None)).choose(similarities, 1.0).presence)


def test_a_large_thing_is_present_by_how_far_it_stands_out_from_the_scene(still_life):
    model = with_an_object_for_each_ball(still_life(False))
    catalog = Catalog(model, model.objects, lambda _: None)
    catalog.areas = torch.tensor([0.3, 0.01, 0.01])
    assert presence(catalog, 0.65, others=-0.2) > 0 > presence(catalog, 0.65, others=0.2)
    catalog.areas = torch.full((3,), 0.01)
    assert presence(catalog, 0.65, others=-0.2) == presence(catalog, 0.65, others=0.2)
