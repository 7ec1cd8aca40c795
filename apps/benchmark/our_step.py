"""The trainer's own step, set to joint training with the L1 feature loss."""

from dataclasses import replace
from pathlib import Path

from torch import Tensor

from apps.benchmark.settings import TARGET_SHAPE
from apps.benchmark.workload import Work, Workload
from gaussian_model.columns import FEATURES
from gaussian_model.densify.settings import DensifySettings
from gaussian_model.step_rendering import StepRendering
from scene.capture import View
from teachers.target_set import TargetSet
from teachers.targets import DenseTarget
from training.distributed.local import Placement
from training.distributed.ranks import Ranks
from training.settings import FeatureSettings, OptimizerSettings, ScheduleSettings, TrainSettings
from training.terms.term import Term
from training.trainer import Extensions, Trainer
from training.training_data import TrainingData
from utils.device_memory import usable_memory

SH_LR = 1.25e-4
LEARNING_RATES = OptimizerSettings(  # the original's at its end, which leave a trained model as it is
    means_rate=1.6e-6,
    means_final_rate=1.6e-6,
    follow_shape=False,
    color_rate=2.5e-3,
    sh_rate=SH_LR,
    opacity_rate=0.05,
    scale_rate=5e-3,
    rotation_rate=1e-3,
    final_share=1,
    momentum=0.9,
)
FEATURE_LR, DECODER_LR = 1e-3, 1e-4


class FewerFloaters(Term):
    def forward(self, rendering: StepRendering, view: View, step: int) -> Tensor:
        return 0.01 * (rendering.alpha * (1 - rendering.alpha)).mean()


def our_step(
    workload: Workload,
    channels: int,
    *,
    sparse: bool,
    rough: bool = False,
    with_term: bool = False,
    precision: str = "auto",
) -> Work:
    teacher_channels = TARGET_SHAPE[2] if channels else 0
    settings = TrainSettings(
        iterations=10**9,
        sh_every=1,
        coarse_steps=0,
        precision=precision,
        speedup=channels != teacher_channels,
        features=FeatureSettings(channels or None, start=0, loss="l1", rate=FEATURE_LR, decoder_rate=DECODER_LR),
        densify=DensifySettings(strategy="none", max_gaussians=len(workload.model)),
        schedule=ScheduleSettings(rough_steps=rough),
        optimizer=OptimizerSettings(**(vars(LEARNING_RATES) | {"sparse": sparse})),
    )
    targets = None
    if channels:
        target = DenseTarget(workload.target())
        targets = TargetSet({"name": "random"}, Path(), {view.name: lambda: target for view in workload.views})
    capture = replace(workload.capture, views=[replace(view, held_out=False) for view in workload.views])
    data = TrainingData(settings, usable_memory(workload.device), capture, workload.model, targets)
    terms = [FewerFloaters()] if with_term else []
    plan = replace(data, capture=workload.capture).plan()
    trainer = Trainer(data, plan, Placement(Ranks(workload.device)), Extensions(terms))
    trainer.train_step()
    if channels:
        trainer.table[FEATURES].copy_(workload.random(trainer.table.count, channels))
    return lambda _: trainer.train_step()
