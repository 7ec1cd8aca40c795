import pytest

from scene.detail import Detail
from training.amounts import usual_amounts
from training.settings import ScheduleSettings


def of(texture, sharpness=0.1, views=200, pixels_each=1_500_000, effort=1):
    return usual_amounts(views * pixels_each, views, Detail(texture, sharpness), effort, ScheduleSettings())


def test_fine_texture_trades_steps_for_gaussians_up_to_a_limit():
    room, busy, foliage, noise = map(of, (5, 8, 10.5, 80))
    assert room.steps > busy.steps > foliage.steps and room.gaussians < busy.gaussians < foliage.gaussians
    assert noise == foliage and (room.texture, foliage.texture) == (0, pytest.approx(1))


def test_blurred_photos_get_less_of_both_and_sharp_ones_of_plain_things_do_not():
    blank, blurred, plain, room = of(1, 0.01), of(2, 0.04), of(0.5, 0.06), of(6)
    assert plain == room
    assert blank.steps < blurred.steps < room.steps and blank.gaussians < blurred.gaussians < room.gaussians


def test_texture_takes_no_view_below_twenty_passes():
    assert of(10.5, views=1000).steps == 20_000 < of(5, views=1000).steps


def test_few_large_photos_are_not_passed_over_more_than_a_hundred_times():
    few, many = of(5, views=50, pixels_each=8_000_000), of(5, views=400, pixels_each=1_000_000)
    assert few.steps == 5000 < many.steps and few.gaussians < many.gaussians
    assert of(5, views=50, pixels_each=8_000_000, effort=3).steps == 15_000
