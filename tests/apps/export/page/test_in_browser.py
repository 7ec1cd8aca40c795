import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from apps.export.page.export_page import export_page
from apps.export.settings import ExportSettings
from rasterizer.geometry import rotation_matrices
from semantics.objects.catalog import SceneObject
from teachers import phrases
from tests.apps.viewer.conftest import QUIET_FLAGS
from tests.made_room import looking, looking_about, room_run, shell

MARKUP = "</script><!--<script><img src=x> \"$title\" 'ティーポット'"
WIDTH, HEIGHT = 480, 320
DESKTOP, PHONE = {"size": (1100, 620)}, {"size": (360, 640), "has_touch": True, "is_mobile": True}


def in_browser(file, visit, size=(WIDTH, HEIGHT), **device):
    """On a thread of its own: Playwright allows one session to a thread, and the viewer's tests keep theirs."""
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    def session():
        with sync_playwright() as playwright:
            flags = ["--enable-unsafe-swiftshader", *QUIET_FLAGS]
            tab = playwright.chromium.launch(executable_path=chromium, args=flags).new_page(
                viewport={"width": size[0], "height": size[1]}, offline=True, reduced_motion="reduce", **device
            )
            tab.set_default_timeout(120_000)
            complaints = []
            tab.on("pageerror", lambda error: complaints.append(error))
            tab.on("console", lambda message: message.type == "error" and complaints.append(message.text))
            tab.on(
                "request",
                lambda sent: sent.url.startswith((file.parent.as_uri(), "blob:")) or complaints.append(sent.url),
            )
            visit(tab)
            assert not complaints

    with ThreadPoolExecutor(1) as thread:
        thread.submit(session).result()


def picture(tab):
    tab.evaluate("new Promise(requestAnimationFrame)")
    tab.locator('#picture[aria-busy="false"]').wait_for()
    return cv2.imdecode(np.frombuffer(tab.screenshot(), np.uint8), cv2.IMREAD_COLOR)[..., ::-1] / 255


def camera_shown(tab):
    """The top three rows of world_to_camera, as a link gives them."""
    tab.locator("#link").dispatch_event("click")
    return np.array(tab.evaluate("location.hash").split("=")[1].split("&")[0].split(","), float)[:12].reshape(3, 4)


def eye_and_heading(tab):
    pose = camera_shown(tab)
    return -pose[:, 3] @ pose[:, :3], np.arctan2(pose[2, 1], pose[2, 0])


def touch(tab, *fingers):
    """Each finger is where it starts and where it ends."""
    session = tab.context.new_cdp_session(tab)
    for kind, part in ("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1):
        places = [np.add(start, part * np.subtract(end, start)).tolist() for start, end in fingers]
        points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(places)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def link(file, camera):
    lens = [camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height]
    return f"{file.as_uri()}#camera={','.join(map(str, camera.world_to_camera[:3].flatten().tolist() + lens))}"


def test_the_page_shows_the_rasterizers_picture_and_answers_with_no_network(run, front_camera, monkeypatch):
    generator, count, origin = torch.Generator().manual_seed(0), len(run.model), (400.0, 50.0, 0.0)
    model = replace(
        run.model,
        log_scales=torch.randn(count, 3, generator=generator).clamp(max=0.7) - 3.3,
        sh=0.3 * torch.randn(count, 16, 3, generator=generator),
        background=(0.2, 0.4, 0.9),
        near=1.2,
        antialiased=True,
        origin=origin,
    )
    model.log_scales[::4, :2] = -7  # needles, which antialiasing dims
    front = front_camera(origin).resized(WIDTH, HEIGHT)
    pose = torch.eye(4, dtype=torch.float64)  # rolled, and with the near plane through the first ball
    pose[:3, :3], pose[2, 3] = rotation_matrices(pose.new_tensor([[1, 0.1, -0.25, 0.2]]))[0], 1.6
    pose[:3, 3] -= pose[:3, :3] @ pose.new_tensor(origin)
    slanted = replace(front, world_to_camera=pose, fx=300, fy=340, cx=280, cy=140)

    known, alias = phrases._synthetic_embeddings, {MARKUP.lower(): "books", "théière": "teapot"}
    monkeypatch.setattr(phrases, "_synthetic_embeddings", lambda texts: known([alias.get(t, t) for t in texts]))
    monkeypatch.setattr(SceneObject, "is_guess", property(lambda each: each.id == 2))
    run = replace(run, model=model, cameras=[replace(run.cameras[0], camera=front)])
    file = export_page(run, ExportSettings(format="html", title=MARKUP, phrases=[MARKUP, "Théière"]))
    expected = model.render(slanted).rgb.clamp(0, 1).permute(1, 2, 0).numpy()

    def visit(tab):
        def answer(text):
            tab.get_by_role("searchbox").fill(text)
            tab.keyboard.press("Enter")
            return tab.get_by_role("status").inner_text()

        tab.goto(link(file, slanted) + "&controls=0")
        assert -10 * np.log10(np.mean((picture(tab) - expected) ** 2)) > 45

        tab.goto(link(file, front) + "&controls=0")
        plain = picture(tab)
        tab.goto(link(file, front) + "&controls=0&find=Book")
        gains = (picture(tab) - plain)[140:180, :, 0].mean(axis=0)
        assert gains[370:410].mean() > 0.1 and gains[70:110].mean() < -0.1 and gains[220:260].mean() < -0.1

        tab.goto(link(file, front))
        picture(tab)
        tab.mouse.click(390, 160)
        tab.get_by_role("button", name="Parts").click()
        tab.get_by_role("button", name="books").click()
        assert tab.get_by_role("status").inner_text() == "books? #2"
        assert "a guess" in tab.get_by_role("note").inner_text()
        tab.get_by_role("button", name="Part of table").click()
        assert tab.get_by_role("status").inner_text() == "table #3"

        assert answer("  The TEAPOTS ").startswith("teapot: 2 found")
        assert answer("theieres").startswith("Théière: 2 found")
        assert "nothing found" in answer("giraffes") and "unknown word" in answer("<b>constructor")
        assert answer(MARKUP).startswith(f"{MARKUP}: 1 found")
        assert tab.title() == tab.get_by_role("heading").inner_text() == MARKUP and not tab.locator("img, b").count()

        x, y, z = camera_shown(tab) @ [origin[0] + 1, origin[1], origin[2], 1]
        assert np.hypot(x, y) < 0.05 * z  # it flew to the books

    in_browser(file, visit)


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_every_frame_shows_the_room_in_a_full_turn_and_after_zooming_out_at_its_wall(tmp_path, device):
    run = room_run(tmp_path, shell(), looking_about((1.5, 1.5), (4.5, 1.5), (3, 2), (1.5, 2.5), (4.5, 2.5)))
    file, is_phone = export_page(run, ExportSettings(format="html")), device is PHONE

    def turn(tab):
        if is_phone:
            return touch(tab, [(30, 320), (330, 320)])
        tab.mouse.move(300, 300)
        tab.mouse.down()
        tab.mouse.move(820, 300)
        tab.mouse.up()

    def zoom_out(tab):
        return touch(tab, [(10, 320), (170, 320)], [(350, 320), (190, 320)]) if is_phone else tab.mouse.wheel(0, 2000)

    def shows_the_room(tab):
        red, green, _ = picture(tab).reshape(-1, 3).T
        return red.max() < 0.2 and (green > 0.7).mean() > 0.1 and (green < 0.3).mean() > 0.1

    def visit(tab):
        tab.goto(file.as_uri() + "#controls=0")
        assert shows_the_room(tab)
        places = [eye_and_heading(tab)]
        for _ in range(6):
            turn(tab)
            assert shows_the_room(tab)
            places.append(eye_and_heading(tab))
        eyes, headings = zip(*places, strict=True)
        assert np.allclose(eyes, eyes[0]) and np.ptp(np.unwrap(headings)) > 2 * np.pi
        for _ in range(2):  # at one wall, and then at another
            for _ in range(4 if is_phone else 16):
                zoom_out(tab)
            assert shows_the_room(tab)
            eyes += (eye_and_heading(tab)[0],)
            turn(tab)
            turn(tab)
        assert np.ptp(eyes, axis=0).max() > 0.4 and (np.abs(np.subtract(eyes, (3, 2, 1.5))) < (1.8, 0.8, 0.3)).all()

    in_browser(file, visit, device_scale_factor=0.2, **device)


def test_keys_work_at_once_and_turn_no_further_than_the_photos_looked(tmp_path):
    cameras = [looking((x, 2), degrees) for x in (2, 3, 4) for degrees in (40, 90, 140)]
    file = export_page(room_run(tmp_path, shell(), cameras), ExportSettings(format="html"))

    def visit(tab):
        tab.goto(link(file, looking((3, 2), 130)))
        picture(tab)
        for key in ["ArrowLeft"] * 8 + ["KeyW"] * 3:
            tab.keyboard.press(key)
        eye, heading = eye_and_heading(tab)
        assert np.degrees(heading) == pytest.approx(135, abs=0.5) and 2.4 < eye[0] < 2.9

    in_browser(file, visit, size=(120, 80))


def test_a_visitor_on_a_phone_searches_picks_and_passes_a_view_on(run, tmp_path):
    table = replace(run.model.objects, names={0: "Keyboard", 3: "bicycle"})
    file = export_page(replace(run, model=replace(run.model, objects=table)), ExportSettings(format="html"))
    (copy := file.with_name("copy.html")).write_bytes(file.read_bytes())
    (cut := file.with_name("cut.html")).write_bytes(file.read_bytes()[:-500])

    def visit(tab):
        box, status = tab.get_by_role("searchbox"), tab.get_by_role("status")
        tab.goto(cut.as_uri())
        tab.get_by_text("The file is cut short").wait_for()
        tab.goto(file.as_uri())
        for typed, meant in ("keybord", "Keyboard"), ("Bikes", "bicycle"), ("keyboard", "Keyboard"):
            box.fill(typed)
            box.press("Enter")
            assert status.inner_text().startswith(f"{meant}: 1 found")

        picture(tab)
        before = camera_shown(tab)
        tab.mouse.dblclick(180, 320)
        tab.wait_for_timeout(500)
        assert box.input_value() == "keyboard" and not np.allclose(camera_shown(tab), before)

        tab.get_by_text("Things").tap()
        rows = tab.locator("#list button")
        assert [text.split()[0] for text in rows.all_inner_texts()] == ["Keyboard", "bicycle"]
        place = rows.last.bounding_box()
        rows.last.tap()
        assert status.inner_text() == "bicycle #3" and rows.last.bounding_box() == place
        panel, canvas, listed = (tab.locator(name).bounding_box() for name in ("#panel", "#picture", "#objects"))
        assert panel["y"] + panel["height"] < canvas["y"] and canvas["y"] + canvas["height"] < listed["y"] + 1

        tab.evaluate("navigator.clipboard.writeText = async (text) => void (window.copied = text); 0")
        shared = camera_shown(tab)
        code = tab.evaluate("copied")
        assert code.startswith("#camera=") and tmp_path.name not in code
        tab.goto(copy.as_uri())
        box.fill(code)
        assert status.inner_text() == "bicycle #3" and np.allclose(camera_shown(tab), shared, atol=1e-6)

    in_browser(file, visit, device_scale_factor=0.2, **PHONE)
