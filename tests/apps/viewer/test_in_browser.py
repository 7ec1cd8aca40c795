"""Browsers are slow to start and to drive, so one visit goes through the whole editor."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from apps.rendering.settings import RenderSettings
from apps.rendering.shots import plan_shots
from runs.cameras_file import read_cameras
from runs.open import open_run
from runs.ply import read_ply
from runs.save import save_description, save_model
from tests.blob_run import COLORS
from tests.made_objects import with_objects
from tests.made_room import looking_about, room_run, shell

RED, GREEN = COLORS["teapot"], COLORS["cactus"]
UP_ARROW = (0.125, 0.5, 1.0)


def test_things_are_picked_combined_moved_saved_and_there_again(start, open_tab, nested_blobs, tmp_path):
    tab = open_tab(start("scripts.view", f"run={nested_blobs.folder}", "port=0")[1])
    tab.shows(RED)
    tab.says("Drag to orbit")
    red, green = tab.middle(RED), tab.middle(GREEN)
    assert red[0] < green[0] and tab.middle(COLORS["plate"])[1] < red[1] and tab.page.title() == "run - feature3dgs"
    pick_and_step_between_objects(tab, red)
    combine(tab, red, green, nested_blobs, tmp_path)
    drag_the_red_teapot_up(tab, red)

    tab.ask("#1")
    tab.says("teapot #1: 150 Gaussians")
    tab.press("Hide")
    tab.says("2 unsaved edits")
    tab.page.get_by_text("Name", exact=True).locator("xpath=following::input[1]").fill("My scene")
    tab.press("Save as run")
    tab.says("Open it with")
    tab.press("Save as run")
    tab.choose("In the scene", "plate #3")
    tab.says("plate #3: 150 Gaussians")
    assert len(list(tmp_path.glob("outputs/edited/*"))) == 1
    tab.wait_until(lambda: tab.page.title() == "run - feature3dgs")
    tab.page.context.close()

    url = start("scripts.view", "run=outputs/edited/my_scene", "port=0")[1]
    tab = open_tab(url)
    tab.shows(RED)
    tab.lacks(GREEN)
    assert tab.middle(RED) == pytest.approx(red - (0, 80), abs=15)
    tab.ask("teapot")
    tab.says("teapot: 1 instance")
    film_an_edit_from_two_browsers(tab, open_tab(url), nested_blobs, tmp_path)


def pick_and_step_between_objects(tab, red):
    tab.click(red)
    tab.says("teapot #0: 150 Gaussians (confidence 0.81)")
    tab.lacks(GREEN)
    tab.press("Select parent")
    tab.says("table #4: 300 Gaussians")
    tab.choose("Parts", "books #2")
    tab.says("books #2: 150 Gaussians")
    tab.ask("<b>x</b> {1} [a](b)")
    tab.says("do not know '<b>x</b> {1} [a](b)'")
    tab.ask("teapot")
    tab.says("teapot: 2 instances, 300 Gaussians (confidence")
    tab.choose("Instances", "teapot #1")
    tab.says("teapot #1: 150 Gaussians")


def combine(tab, red, green, run, tmp_path):
    tab.click(red, "Shift")
    tab.says("Selected: teapot #1 + teapot #0, 300 Gaussians")
    tab.click(green, "Control")
    tab.says("- teapot #1, 150 Gaussians")
    assert np.load(tab.download("Download selection.npy")[1]).nonzero()[0].tolist() == list(range(150))

    tab.page.get_by_text("Box or file").click()
    tab.page.get_by_label("Show box").click()
    np.save(tmp_path / "mine.npy", np.arange(600) % 2 == 0)
    tab.page.locator("input[type=file]").set_input_files(tmp_path / "mine.npy")
    tab.says("mine.npy: 300 Gaussians")
    tab.choose("Next choice", "Keeps the overlap")
    tab.press("Select in box")
    tab.says("Selected: mine.npy & box")
    name, file = tab.download("Download selection")
    means = read_ply(file).means
    assert (
        name.startswith("mine_npy")
        and 50 < len(means) <= 75
        and (torch.cdist(means, run.model.means[:150:2]).amin(1) < 0.1).all()
    )
    tab.page.get_by_label("Show box").click()
    tab.choose("Next choice", "Replaces")


def drag_the_red_teapot_up(tab, red):
    def rises_by(pixels):
        tab.wait_until(lambda: len(tab.find(RED)[0]) > 2000 and abs(red[1] - tab.middle(RED)[1] - pixels) < 15)

    tab.ask("#0")
    tab.page.get_by_label("Move and turn").click()
    tab.says("Drag the handle")
    tab.wait_until(lambda: len(tab.find(UP_ARROW)[0]) > 50)
    rows, columns = tab.find(UP_ARROW)
    tip = np.array([columns[rows.argmin()], rows.min() + 8.0])
    tab.drag(tip, tip - (0, 80), before_release=lambda: rises_by(80))
    tab.says("1 unsaved edit")
    tab.page.keyboard.press("Control+z")
    tab.says("Undone")
    rises_by(0)
    tab.press("Redo")
    tab.says("Redone: move teapot #0")


def film_an_edit_from_two_browsers(first, second, run, tmp_path):
    first.press("Add keyframe")
    second.says("Keyframes: 1")
    first.page.context.close()
    second.press("Isolate")
    second.says("1 unsaved edit")
    second.shows(RED)
    before = second.middle(RED)

    def has_turned():
        return len(second.find(RED)[0]) > 2000 and abs(second.middle(RED)[0] - before[0]) > 30

    second.drag((200, 600), (400, 600))
    second.wait_until(has_turned)
    second.page.reload()
    second.wait_until(has_turned)
    second.press("Add keyframe")
    second.press("Save path")
    second.says("Saved, with the edits")
    assert second.dialogs == ["beforeunload"]

    (file,) = tmp_path.glob("outputs/edited/*/paths/path_1.json")
    second.says(f"run=outputs/edited/{file.parents[1].name} ")
    start, end = (named.camera.center for named in read_cameras(file))
    assert (start - run.cameras[0].camera.center).norm() < 0.01 and (end - start).norm() > 0.3
    filmed = open_run(file.parents[1], torch.device("cpu"))
    assert filmed.config["edits"] == ["move", "delete", "extract"]
    assert len(plan_shots(filmed, RenderSettings(path=str(file), frames=7))[1]) == 7


def test_in_a_room_on_a_phone_one_stays_inside_names_a_thing_and_sees_the_status(start, open_tab, tmp_path):
    run = room_run(tmp_path / "room", shell(), looking_about((2, 1.5), (4, 1.5), (2, 2.5), (4, 2.5)))
    is_patch = (run.model.means - torch.tensor([0, 2, 1.5])).norm(dim=1) < 0.5
    model = replace(run.model, features=torch.ones(len(run.model), 64))
    save_description(run.folder, {}, run.cameras)
    save_model(run.folder, 1, with_objects(model, is_patch.long(), [("plate", [1], 0.9)]), None, {"name": "synthetic"})
    tab = open_tab(start("scripts.view", f"run={run.folder}", "port=0")[1])

    def keyframes_after(move):
        move()
        tab.page.wait_for_timeout(500)
        tab.press("Add keyframe")

    tab.shows((0, 1, 0))
    keyframes_after(lambda: tab.drag((300, 300), (200, 300)))
    keyframes_after(lambda: [(tab.page.mouse.move(300, 300), tab.page.mouse.wheel(0, 500)) for _ in range(25)])
    keyframes_after(lambda: (tab.ask("#0"), tab.says("45 Gaussians"), tab.page.wait_for_timeout(1500)))
    tab.press("Save path")
    tab.says("Render it with")
    *cameras, last = (named.camera for named in read_cameras(run.folder / "paths/path_1.json"))
    turned, zoomed = (camera.center for camera in cameras)
    x, y, z, _ = last.world_to_camera @ last.world_to_camera.new_tensor([0, 2, 1.5, 1])
    assert abs(x) < z * last.cx / last.fx and abs(y) < z * last.cy / last.fy
    assert (zoomed - turned).norm() > 0.1
    assert (np.abs(np.subtract([turned.tolist(), zoomed.tolist()], (3, 2, 1.5))) < (1.4, 0.9, 0.4)).all()

    tab.page.set_viewport_size({"width": 360, "height": 640})
    tab.page.get_by_text("Call it", exact=True).locator("xpath=following::input[1]").fill("porthole")
    tab.press("Name thing")
    tab.says("1 unsaved edit")
    status = tab.page.get_by_role("status").filter(has_text="porthole")
    assert status.bounding_box()["y"] + status.bounding_box()["height"] < 0.4 * 640  # where the panel begins
