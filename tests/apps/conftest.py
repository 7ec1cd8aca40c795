import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from gaussian_model.model import SH_DC, GaussianModel
from gaussian_model.object_table import ObjectTable
from runs.run import Run, RunCamera
from teachers.phrases import embed_phrases
from tests.still_life import TEACHER

RADIUS, BALL = 0.4, (0.0, 0.0, 0.4)


@pytest.fixture
def ball_run(tmp_path, ring_cameras):
    """Makes a red ball (object 1, an apple) on a speckled square (object 0, books) in the plane z = 0."""

    def make(device="cpu", origin=(0.0, 0.0, 0.0), unit=1.0, seed=0, width=96, objects=True, speckled_ball=False):
        generator = torch.Generator().manual_seed(seed)
        floor = F.pad(torch.cartesian_prod(*[torch.linspace(-1, 1, 80)] * 2), (0, 1))
        heights, turns = torch.linspace(-1, 1, 4000), torch.arange(4000) * math.pi * (3 - 5**0.5)
        rings = (1 - heights**2).sqrt()
        ball = RADIUS * torch.stack([rings * turns.cos(), rings * turns.sin(), heights], dim=1) + torch.tensor(BALL)
        speckles = F.interpolate(torch.rand(1, 1, 30, 30, generator=generator), (80, 80), mode="bicubic").view(-1, 1)
        colors = torch.cat([speckles.expand(-1, 3), torch.tensor([0.8, 0.2, 0.2]).expand(len(ball), 3)])
        if speckled_ball:
            colors[len(floor) :] = torch.rand(500, 1, generator=generator)[torch.cdist(ball, ball[::8]).argmin(dim=1)]
        superpoints, count = torch.tensor([0] * len(floor) + [1] * len(ball)), len(colors)
        words, ones = embed_phrases(TEACHER, ["books", "apple"]), torch.ones(2)
        table = ObjectTable(
            superpoints,
            torch.ones(count),
            torch.eye(2).bool(),
            ones,
            words,
            words,
            9 * ones,
            ones,
            ones / 4,
            torch.eye(3)[2],
            roles=ones.byte(),
        )
        model = GaussianModel(
            means=unit * torch.cat([floor, ball]),
            quats=torch.eye(4)[0].repeat(count, 1),
            log_scales=torch.full((count, 3), math.log(0.012 * unit)),
            opacity_logits=torch.full((count,), 4.0),
            sh=(colors[:, None] - 0.5) / SH_DC,
            features=words[superpoints] if objects else None,
            objects=table if objects else None,
            origin=origin,
            near=0.2 * unit,
        )
        cameras = ring_cameras(10, width=width, height=width * 3 // 4, radius=2.0 * unit, elevation=2.2 * unit)
        named = [
            RunCamera(f"{number}.png", camera.seen_from(tuple(-x for x in origin)), held_out=number == 0)
            for number, camera in enumerate(cameras)
        ]
        run = Run(tmp_path / "run", 1, model, named, {}, None, TEACHER if objects else None)
        return replace(run, model=model.to(torch.device(device)))

    return make
