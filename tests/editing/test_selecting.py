import numpy as np
import pytest
import torch
from PIL import Image

import feature3dgs
from editing.edit_steps import edit_run
from editing.selecting import Chooser
from tests.editing.conftest import APPLE, CRUMBS, DONUT, TABLE
from utils.user_error import UserError


@pytest.mark.parametrize(
    ("words", "kinds"),
    [
        ("apple + donut", [APPLE, DONUT]),
        ("apple and the donut", [APPLE, DONUT]),
        ("object 1 plus donut #2 except apple", [DONUT]),
        ("instance 1 of donut", [DONUT]),
        ("object at 0@48,30", [APPLE]),
        ("box [1,1,1] to [-1,-1,-1] - apple - donut", [TABLE, CRUMBS]),
        ("a + b@c.npy", [TABLE, DONUT]),
        ("ones.npy & box [-1,-1,0.1] [1,1,1]", [DONUT]),
    ],
)
def test_terms_combine_from_left_to_right(laid_table, device, words, kinds):
    run = laid_table(device, donut=True)
    own = run.model.columns["kind"].cpu()
    np.save("a + b@c.npy", np.isin(own, [TABLE, DONUT]))
    np.save("ones.npy", np.isin(own, [TABLE, DONUT]).astype(np.uint8)[:, None])
    assert torch.equal(Chooser(run, 0.7).choose(words).rows.cpu(), torch.isin(own, torch.tensor(kinds)))


def test_a_mask_on_one_view_takes_the_far_side_too(laid_table, device):
    run = laid_table(device)
    scene, is_apple = feature3dgs.TrainedScene(run), run.model.columns["kind"] == APPLE
    mask = (scene.heat_map(is_apple, "0.png") > 0.5).cpu().numpy()
    Image.fromarray(mask).resize((192, 144)).save("drawn.png")
    rows = scene.select("0@drawn.png").rows
    assert rows[is_apple].all() and rows[run.model.columns["kind"] == TABLE].sum() < 20


def test_python_combines_as_the_words_do(laid_table):
    scene = feature3dgs.TrainedScene(laid_table(donut=True))
    apple, (donut,), crumbs = scene.query("apple"), scene.query("donut").instances, scene.columns["kind"] == CRUMBS
    assert torch.equal((apple | donut).rows, scene.select("apple + donut").rows)
    assert torch.equal(scene.select(["apple", donut]).rows, ((apple | donut | crumbs) - crumbs).rows)
    assert not (apple & donut).matched and (apple | donut).center[2] > apple.center[2]
    assert scene.extract((apple | donut) - crumbs).columns["kind"].unique().tolist() == [APPLE, DONUT]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("delete apple + giraffe", "nothing matched 'giraffe'"),
        ("delete object 7", "no object 7"),
        ("delete instance 2 of apple", "from 1 to 1"),
        ("delete box [0,0,0]", "two opposite corners"),
        ("delete box [5,5,5] [6,6,6]", "nothing matched"),
        ("delete short.npy", r"shape \[3\]"),
        ("delete labels.npy", "not a mask"),
        ("delete text.npy", "not a plain .npy"),
        ("delete absent.npy", "cannot read"),
        ("delete 0@short.npy", "Draw it on that photo"),
        ("move apple", r"by \[0.3,0,0\]"),
        ("move apple by [1,nan,0]", "not a vector"),
        ("rotate apple by much", "by 90"),
        ("rotate apple by 9 about [0,0,0]", "give a direction"),
        ("scale apple by -1", "give a factor"),
    ],
)
def test_words_that_cannot_be_followed_say_why(laid_table, tmp_path, step, message):
    np.save("short.npy", np.ones(3, bool))
    np.save("labels.npy", np.arange(5))
    (tmp_path / "text.npy").write_text("1,0,1")
    with pytest.raises(UserError, match=message):
        edit_run(laid_table(), [step])
