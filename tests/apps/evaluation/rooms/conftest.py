import pytest

from tests.made_objects import with_an_object_for_each_ball

ORIGIN = (4e5, 0.0, 20.0)


@pytest.fixture
def run(saved_run, still_life, device):
    """Three balls of radius 0.2, far from the capture's origin: an apple, a teapot and books, 1 apart along x."""
    return saved_run(model=with_an_object_for_each_ball(still_life(origin=ORIGIN)), origin=ORIGIN, device=device)
