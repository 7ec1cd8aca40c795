"""A room of boxes, z up, in metres. It is asked about as it is, and tilted, in millimetres and far from the origin."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from apps.asking.listing import list_objects
from apps.asking.query import answer
from apps.asking.settings import ListingSettings, QuerySettings
from feature3dgs.interface import TrainedScene
from gaussian_model.model import GaussianModel
from gaussian_model.object_table import Role
from rasterizer import Camera
from runs.run import Run, RunCamera
from tests.made_objects import with_objects
from utils.user_error import UserError

# The phrase that each looks like, two corners, its Gaussians, and what it is on.
ROOM = {
    "floor": ("floor", (-3, -3, 0), (3, 2, 0), 1500, None),
    "wall": ("wall", (-3, 2, 0), (3, 2, 2.5), 800, None),
    "ceiling": ("wall", (-3, -3, 2.5), (3, 2, 2.5), 300, None),
    "rug": ("giraffe", (-1.5, -1.2, 0.01), (1.5, 1, 0.01), 1500, "floor"),
    "desk": ("table", (-1, -0.4, 0.72), (1, 0.4, 0.75), 150, "rug"),  # plain, and its legs were missed
    "chair": ("bicycle", (-0.2, -0.6, 0.4), (0.25, -0.15, 0.85), 200, "rug"),  # likewise; it is pushed under the desk
    "left mug": ("coffee mug", (-0.85, -0.05, 0.75), (-0.76, 0.04, 0.85), 40, "desk"),
    "right mug": ("coffee mug", (0.8, -0.05, 0.75), (0.92, 0.07, 0.89), 40, "desk"),
    "far mug": ("coffee mug", (-2.6, -2.6, 0), (-2.5, -2.5, 0.12), 40, "floor"),
    "plate": ("plate", (-0.15, 0, 0.75), (0.15, 0.3, 0.77), 150, "desk"),
    "apple": ("apple", (-0.04, 0.11, 0.77), (0.04, 0.19, 0.85), 40, "plate"),
    "bin": ("donut", (-0.8, -0.1, 0.04), (-0.5, 0.2, 0.35), 300, "rug"),
    "duck": ("rubber duck", (-0.7, 0, 0.05), (-0.6, 0.1, 0.15), 40, "bin"),
    "sofa": ("cactus", (1.2, 1.2, 0), (2.9, 2, 0.8), 600, "floor"),
    "picture": ("books", (1.6, 1.96, 0.9), (2.4, 1.99, 1.6), 150, "wall"),
    "lamp": ("teapot", (-0.2, -0.2, 1.9), (0.2, 0.2, 2.45), 150, "ceiling"),
}
NAMES = list(ROOM)


def room(scale=1.0, tilt=(0.0, 0.0, 0.0), origin=(0.0, 0.0, 0.0), folder=Path()):
    generator, points = torch.Generator().manual_seed(0), []
    for _, low, high, count, _ in ROOM.values():
        on_cube = torch.rand(count, 3, generator=generator) * 2 - 1
        if low[2] + 0.05 < high[2] and low[1] + 0.05 < high[1]:
            on_cube /= on_cube.abs().amax(dim=1, keepdim=True)
        points.append(torch.lerp(torch.tensor(low).float(), torch.tensor(high).float(), (on_cube + 1) / 2))
    rotation = torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3), torch.tensor([tilt]).expand(3, 3)).double())
    means = scale * torch.cat(points) @ rotation.T.float()
    count = len(means)
    quats, log_scales = torch.eye(4)[:1].repeat(count, 1), torch.full((count, 3), 0.02 * scale).log()
    model = GaussianModel(means, quats, log_scales, torch.full((count,), 3.0), torch.zeros(count, 1, 3))
    model = replace(model, features=torch.ones(count, 64), origin=origin)
    superpoints = torch.arange(len(ROOM)).repeat_interleave(torch.tensor([len(each) for each in points]))
    objects = [(looks, [number], 0.9) for number, (looks, *_) in enumerate(ROOM.values())]
    model = with_objects(model, superpoints, objects, rotation[:, 2].tolist())
    roles = model.objects.roles.index_fill(0, torch.arange(3), Role.STRUCTURE)
    model = replace(model, objects=replace(model.objects, roles=roles, names=dict(enumerate(NAMES[:3]))))

    def camera(name, position, side):
        axes = torch.tensor([[side, 0, 0], [0, 0, -1], [0, side, 0]]).double() @ rotation.T
        center = scale * rotation @ rotation.new_tensor(position) + rotation.new_tensor(origin)
        pose = torch.cat([torch.cat([axes, -axes @ center[:, None]], dim=1), torch.eye(4)[3:].double()])
        return RunCamera(name, Camera(pose, 30, 30, 32, 24, 64, 48), False)

    cameras = [
        camera("south", (0, -2.8, 1.3), 1),
        camera("north", (0, 1.6, 1.3), -1),
        camera("door", (0, -2.9, 1.3), 1),
    ]
    return Run(folder, 1, model, cameras, {}, None, {"name": "synthetic"})


@pytest.fixture(scope="module", params=[(), (1000.0, (0.9, -0.4, 2.0), (4e8, -5e9, 1e5))], ids=["plain", "tilted"])
def run(request):
    return room(*request.param)


@pytest.fixture
def scene(run, device):
    return TrainedScene(replace(run, model=run.model.to(torch.device(device))))


def test_each_thing_stands_or_hangs_on_its_support(scene):
    wholes = [*scene.structure, *scene.things]
    assert {NAMES[each.id]: each.on and NAMES[each.on.id] for each in wholes} == {name: ROOM[name][4] for name in ROOM}
    assert all((thing in other.carries) == (thing.on == other) for thing in wholes for other in wholes)


def test_what_is_on_a_table_is_not_on_a_floor_that_floaters_thicken():
    run = room()
    run.model.means[:1500:10, 2] = torch.linspace(0, 0.8, 150)
    found = TrainedScene(run).query("coffee mug on the floor").instances
    assert [NAMES[each.id] for each in found] == ["far mug"]


ANSWERS = {
    "what is on the table?": "left mug, right mug, plate, apple",
    "coffee mug on the table": "left mug, right mug",
    "coffee mug on the floor": "far mug",
    "apple on the floor": "",
    "what is on the wall": "picture",
    "what is on #13": "",
    "what is the apple on": "plate",
    "what is the cactus standing on": "floor",
    "what is under the table": "rug, bin, duck",
    "what is inside the donut": "duck",
    "what is above the table": "lamp",
    "what is above the cactus": "picture",
    "coffee mug between the plate and the cactus": "right mug",
    "apple between the coffee mugs": "apple",
    "the largest coffee mug": "right mug",
    "the smallest coffee mug on the table": "left mug",
    "the second largest coffee mug": "far mug",
    "the lowest coffee mug": "far mug",
    "the coffee mug farthest from the cactus": "far mug",
    "the coffee mug on the table farthest from the cactus": "left mug",
    "coffee mugs near the plate": "left mug, right mug",
    "coffee mug left of the plate": "left mug",
    "coffee mug left of the plate seen from north": "right mug",
    "coffee mug right of the plate seen from north": "left mug",
    "coffee mugs in front of the wall seen from south": "right mug, left mug",
    "the coffee mug in front of the wall seen from south": "right mug",
    "bicycle in front of the table seen from south": "chair",
    "bicycle in front of the table seen from north": "",
    "bicycle behind the table seen from north": "chair",
    "the leftmost coffee mug seen from south": "left mug",
    "coffee mugs on the left seen from north": "right mug",
    "what is on the table - coffee mug": "plate, apple",
}


def test_questions_with_relations(scene):
    found = {text: {NAMES[each.id] for each in scene.query(text).instances} for text in ANSWERS}
    assert found == {text: set(filter(None, names.split(", "))) for text, names in ANSWERS.items()}


def test_the_viewers_own_sides_need_a_view():
    scene = TrainedScene(room())
    assert [NAMES[each.id] for each in scene.query("coffee mug behind me", view="north").instances] == []
    assert [NAMES[each.id] for each in scene.query("bicycle in front of me", view="south").instances] == ["chair"]
    with pytest.raises(UserError, match="Give a view"):
        scene.query("what is in front of me")


def test_a_view_is_a_key_and_an_argument_and_each_answer_is_kept(tmp_path):
    run, text = room(folder=tmp_path), "coffee mug left of the plate"
    for view, name in (("south", "left mug"), ("north", "right mug")):
        (summary,) = answer(run, QuerySettings(text=[text], view=view))
        (thing,) = TrainedScene(run).query(text, view=view).instances
        assert [each["id"] for each in summary["instances"]] == [thing.id] == [NAMES.index(name)]
        assert summary["views"] == [view]
    assert len(list(tmp_path.glob("queries/*/selection.json"))) == 2


def test_things_json_has_the_graph_and_the_boxes(run, tmp_path):
    list_objects(run, ListingSettings(output=str(tmp_path), most=2))
    listing, scene = json.loads((tmp_path / "things.json").read_text()), TrainedScene(run)
    up, x_axis = (torch.tensor(listing[key]).double() for key in ("up", "x_axis"))
    for entry, thing in zip(listing["things"] + listing["structure"], scene.things + scene.structure, strict=True):
        assert (entry["id"], entry["on"]) == (thing.id, thing.on and thing.on.id)
        assert entry["size"] == pytest.approx(thing.box.size.tolist(), abs=0.05 * float(thing.box.size.max()))
        yaw = torch.tensor(entry["yaw"])
        along = yaw.cos() * x_axis + yaw.sin() * torch.linalg.cross(up, x_axis)
        assert abs(along @ thing.box.rotation[:, 0]) > 0.999
    assert (tmp_path / "things.json").stat().st_size < 200 * len(ROOM)
