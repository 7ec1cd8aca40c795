import numpy as np
import pytest

from tests.scene.small_capture import NAMES, assert_is_small_capture, open_at, pose, refusal, write_photos

CALIBRATION = "<f>52</f><b1>-2</b1><cx>-1</cx><cy>1</cy>"
TURN = "<transform><rotation>0 -1 0 1 0 0 0 0 1</rotation><translation>5 6 7</translation><scale>2</scale></transform>"


def camera(index, attributes='component_id="0"', label=None):
    numbers = " ".join(map(str, np.linalg.inv(pose(index)).ravel().tolist()))
    label = label or NAMES[index][:-4]
    return f'<camera sensor_id="3" label="{label}" {attributes}><transform>{numbers}</transform></camera>'


def write(root, calibration=CALIBRATION, kind="frame", more_cameras="", component="", chunk=""):
    write_photos(root / "images")
    text = f"""<?xml version="1.0" encoding="UTF-8"?>
<document version="2.0.0"><chunk><sensors><sensor id="3" type="{kind}"><resolution width="48" height="32"/>
<calibration type="{kind}" class="initial"><f>99</f></calibration>
<calibration type="{kind}" class="adjusted"><resolution width="48" height="32"/>{calibration}</calibration>
</sensor></sensors><components><component id="0">{component}</component></components>
<cameras>{more_cameras}{camera(0, label=NAMES[0])}<group>{camera(1)}{camera(2)}</group>{camera(3)}</cameras>
{chunk}</chunk></document>"""
    (root / "my scan.xml").write_text(text)
    return root


def test_the_largest_component_is_read_with_its_adjusted_calibration(tmp_path):
    others = camera(1, 'component_id="1"', "apart") + camera(1, 'component_id="0" enabled="false"', "off")
    write(tmp_path, more_cameras=others + '<camera sensor_id="3" label="unaligned"/>')
    for path in (tmp_path, tmp_path / "my scan.xml"):
        capture = open_at(path)
        assert_is_small_capture(capture, points=False)
        assert "largest of 2" in capture.summary() and "2 cameras are disabled" in capture.summary()
        assert not capture.warnings


@pytest.mark.parametrize("owner", ["component", "chunk"])
def test_poses_are_in_the_referenced_frame(tmp_path, owner):
    x, y, z = np.linalg.inv(pose(1))[:3, 3]
    center = open_at(write(tmp_path, **{owner: TURN})).views[1].camera.center
    np.testing.assert_allclose(center, [5 - 2 * y, 6 + 2 * x, 7 + 2 * z])


@pytest.mark.parametrize("kind", ["frame", "fisheye"])
def test_rays_land_where_metashapes_formula_puts_them(tmp_path, kind):
    terms = {"k1": 0.1, "k2": -0.05, "k3": 0.02, "k4": 0.03, "p1": 0.01, "p2": -0.004, "p3": 0.2, "p4": 0.1, "b2": 0.3}
    write(tmp_path, CALIBRATION + "".join(f"<{key}>{value}</{key}>" for key, value in terms.items()), kind)
    lens = open_at(tmp_path).views[0].recipe.lens
    k1, k2, k3, k4, p1, p2, p3, p4, b2 = terms.values()
    r = np.arctan(0.5) if kind == "fisheye" else 0.5
    x, y = 0.8 * r, -0.6 * r
    radial, growth = 1 + k1 * r**2 + k2 * r**4 + k3 * r**6 + k4 * r**8, 1 + p3 * r**2 + p4 * r**4
    across = x * radial + (p1 * (r**2 + 2 * x**2) + 2 * p2 * x * y) * growth
    down = y * radial + (p2 * (r**2 + 2 * y**2) + 2 * p1 * x * y) * growth
    u, v = lens.distort(np.array(0.4), np.array(-0.3))
    expected = 24 - 1 + across * (52 - 2) + down * b2, 16 + 1 + down * 52
    assert (u * lens.fx + lens.cx, v * lens.fy + lens.cy) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"kind": "cylindrical"}, "cylindrical"),
        ({"calibration": "<fx>50</fx>"}, "no calibration"),
        ({"calibration": "<f>52,5</f>"}, "'52,5', not a number"),
        ({"chunk": "<cut"}, "not valid XML"),
    ],
)
def test_unusable_files_are_refused_with_the_cause(tmp_path, keys, cause):
    message = refusal(write(tmp_path, **keys))
    assert cause in message and "my scan.xml" in message


def rig_offset(index):
    offset = pose(0) @ np.linalg.inv(pose(index))
    rotation, location = (" ".join(map(str, part.ravel().tolist())) for part in (offset[:3, :3], offset[:3, 3]))
    return f"<rotation>{rotation}</rotation><location>{location}</location>"


def test_a_rigs_other_cameras_are_placed_by_their_master(tmp_path):
    calibration = f'<resolution width="48" height="32"/><calibration>{CALIBRATION}</calibration>'
    sensors = f'<sensor id="3">{calibration}<rotation fixed="true"/><location fixed="true"/></sensor>'
    cameras = camera(0, 'id="7" component_id="0"') + '<camera id="8" sensor_id="3" label="unaligned"/>'
    cameras += '<camera id="9" sensor_id="11" master_id="8" label="beside unaligned"/>'
    for index in (1, 2, 3):
        sensors += f'<sensor id="1{index}" master_id="3">{calibration}{rig_offset(index)}</sensor>'
        cameras = f'<camera id="{index}" sensor_id="1{index}" master_id="7" label="0{index}"/>' + cameras
    write_photos(tmp_path / "images")
    chunk = f"<sensors>{sensors}</sensors><cameras>{cameras}</cameras>"
    (tmp_path / "rig.xml").write_text(f"<document><chunk>{chunk}</chunk></document>")
    capture = open_at(tmp_path)
    assert_is_small_capture(capture, points=False)
    assert "2 cameras are disabled or have no pose" in capture.summary() and not capture.warnings

    (tmp_path / "rig.xml").write_text(f"<document><chunk>{chunk}{TURN}</chunk></document>")
    x, y, z = np.linalg.inv(pose(2))[:3, 3]
    np.testing.assert_allclose(open_at(tmp_path).views[2].camera.center, [5 - 2 * y, 6 + 2 * x, 7 + 2 * z])
