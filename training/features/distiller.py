"""The feature loss, with the decoder and its optimizer."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor
from tqdm import tqdm

from gaussian_model.decoder import Decoder
from gaussian_model.table_pass import TablePass
from rasterizer.adam import AdamColumn, adam_step
from rasterizer.losses import feature_loss_
from rasterizer.resample import resample
from scene.capture import View
from teachers.target_set import TargetSet
from teachers.targets import Target
from training.features.cells import Cells
from training.features.decoded_loss import decoded_loss
from training.features.first_decoder import principal_decoder, random_decoder
from training.features.lift import lift
from training.settings import FeatureSettings
from training.supply import Supply
from utils.user_error import UserError

SAMPLED_VIEWS = 48
SAMPLED_CELLS = 32_768
DECODER_EPSILON = 1e-8
REGION_RATE_SHARE = 1 / 6  # masks differ from view to view, and a faster fit paints each view's own onto the Gaussians


class Distiller:
    """With the L2 loss the decoder is the teacher's PCA and stays fixed: targets are encoded once, renders are averaged
    over each cell, and the full-width map is never formed. With L1, as in the original, renders are sampled bilinearly
    and decoded, and the decoder trains.
    """

    def __init__(self, settings: FeatureSettings, targets: TargetSet, views: list[View], supply: Supply) -> None:
        self.settings, self.targets, self._supply = settings, targets, supply
        self.views = [view for view in views if targets.has(view)]
        if not self.views:
            raise UserError("no training view has a feature target; check teacher.path, or use teacher=none.")
        self.decoder: Decoder | None = None
        self.feature_size = 1.0  # the root mean square of the stored channels
        self._squared = settings.loss == "l2"
        self._decoder_moments: list[Tensor] = []
        self._decoder_steps = 0
        self._cells = supply.cache(targets.load, self._to_cells)

    @property
    def rate_unit(self) -> float:
        """What the L2 rate is a share of."""
        return self.feature_size * (REGION_RATE_SHARE if self.targets.are_regions else 1)

    def start_from_zero(self, count: int, dim: int, speedup: bool, seed: int) -> Tensor:
        """The first features, [count, dim], with a random decoder."""
        if speedup:
            self._set_decoder(random_decoder(self.targets.channels, dim, torch.Generator().manual_seed(seed)))
        return torch.zeros(count, dim, device=self._supply.device)

    def start_from_lift(
        self, count: int, dim: int, speedup: bool, seed: int, weigh: Callable[[View], TablePass]
    ) -> Tensor:
        """The first features, [count, dim], lifted through the passes that `weigh` renders, with a PCA decoder."""
        samples = self._sample_targets(torch.Generator().manual_seed(seed))
        if speedup:
            self._set_decoder(principal_decoder(samples, dim))
        centered = samples - samples.mean(dim=0)
        self.feature_size = float((centered @ self.decoder.weight if self.decoder else centered).square().mean().sqrt())
        return self._lift(count, dim, weigh)

    def backward(self, rendering: TablePass, view: View, upcoming: Iterable[View]) -> Tensor:
        """Give the pass its feature gradient, and step the decoder. Returns shares that add up to the loss."""
        cells = self._cells.get(view, filter(self.targets.has, upcoming))
        mode = "area" if self._squared else "bilinear"
        if self._squared or self.decoder is None:
            values = resample(rendering.feature_map(), cells.size, mode).flatten(0, 1)
            shares = self._compare(values, cells)
        else:
            shares, values, d_decoder = decoded_loss(rendering.feature_map(), cells, self.decoder)
            self._step_decoder(self.decoder, d_decoder)
        values = resample(values.unflatten(0, cells.size), rendering.frame.size, mode, transposed=True)
        rendering.backward_features(values, move_geometry=self.settings.move_geometry)
        return shares

    def state(self) -> dict[str, Tensor]:
        state = {"numbers": torch.tensor([self.feature_size, self._decoder_steps], dtype=torch.float64)}
        if self.decoder is not None:
            state |= {"weight": self.decoder.weight, "bias": self.decoder.bias}
            state |= dict(zip(("weight_moments", "bias_moments"), self._decoder_moments, strict=True))
        return state

    def load_state(self, state: dict[str, Tensor]) -> None:
        self.feature_size, self._decoder_steps = float(state["numbers"][0]), int(state["numbers"][1])
        if "weight" in state:
            self._set_decoder(Decoder(state["weight"], state["bias"]))
            self._decoder_moments = [state[key].to(self._supply.device) for key in ("weight_moments", "bias_moments")]

    def _lift(self, count: int, dim: int, weigh: Callable[[View], TablePass]) -> Tensor:
        return lift(self._observations(self.views, weigh), count, dim, self._supply.device)

    def _observations(self, views: list[View], weigh: Callable[[View], TablePass]) -> Iterator[tuple[TablePass, Cells]]:
        for index, view in enumerate(tqdm(views, desc="Lifting features", unit="view", leave=False, delay=2)):
            cells = self._cells.get(view, views[index + 1 :])
            yield weigh(view), cells if self._squared else cells.encoded(self.decoder)

    def _compare(self, values: Tensor, cells: Cells) -> Tensor:
        scale = 1 / (values.numel() * (self.feature_size**2 + 1e-12 if self._squared else 1))
        return feature_loss_(values, cells.values, cells.rows, squared=self._squared, scale=scale)

    def _step_decoder(self, decoder: Decoder, gradient: Decoder) -> None:
        self._decoder_steps += 1
        pairs = (decoder.weight, gradient.weight), (decoder.bias, gradient.bias)
        columns = [
            AdamColumn(values, moments, gradient, self._decoder_steps, self.settings.decoder_rate)
            for (values, gradient), moments in zip(pairs, self._decoder_moments, strict=True)
        ]
        adam_step(columns, epsilon=DECODER_EPSILON)

    def _to_cells(self, target: Target) -> Cells:
        cells = Cells.of(target.to(self._supply.device))
        return cells.encoded(self.decoder) if self._squared else cells

    def _set_decoder(self, decoder: Decoder) -> None:
        self.decoder = decoder = decoder.to(self._supply.device)
        self._decoder_moments = [torch.zeros_like(part, dtype=torch.int32) for part in (decoder.weight, decoder.bias)]

    def _sample_targets(self, generator: torch.Generator) -> Tensor:
        views = self.views[:: -(-len(self.views) // SAMPLED_VIEWS)]
        per_view = SAMPLED_CELLS // len(views)
        samples = torch.cat([Cells.of(self.targets.load(view)).sample(per_view, generator) for view in views])
        if len(samples) == 0:
            raise UserError(f"the targets in '{self.targets.folder}' hold no valid cell; check the teacher's masks.")
        return samples.to(self._supply.device).float()
