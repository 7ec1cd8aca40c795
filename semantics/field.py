"""A trained model that answers phrases and clicks. Relevancy is LERF's (Kerr et al., 2023)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.model import GaussianModel
from rasterizer import Camera
from runs.run import Run, TeacherIdentity
from semantics.blend import blend, weights_in_pixel
from semantics.objects.queries import Queries
from semantics.objects.search import ObjectSearch
from semantics.objects.weights import weights_of
from semantics.selection import Selection
from semantics.sentences import Unanswerable, canonical, joined
from semantics.settings import THRESHOLD, SelectSettings, check_threshold
from semantics.superpoint_cache import cached_superpoints
from semantics.superpoint_features import SuperpointFeatures, describe_superpoints
from semantics.things.find import find_things
from semantics.things.nouns import CAPTION_WORDS, PICTURES, Vocabulary
from semantics.things.rows import STRUCTURE_NAMES
from teachers.phrases import embed_phrases, has_text_space
from teachers.pictures import Picture, embed_picture
from teachers.vocabulary import is_at_hand, vocabulary_of, words_of
from utils.command_line import as_installed
from utils.listed import listed
from utils.sum_by import sum_by
from utils.user_error import UserError

NEGATIVES = ("object", "things", "stuff", "texture")  # LERF's
_ROWS_PER_CHUNK = 16_384
_LABELS_PER_PASS = 32


class FeatureField:
    """Make one per model and keep it: later answers reuse what the first one worked out.

    Phrases go to the model's objects. Without any, and for clicks, they go to its superpoints' features.
    To `match` those with a text encoder of your own, give its unit-length embeddings of NEGATIVES, [4, C].
    """

    NO_OBJECTS = (
        "To add them, fit this model again with a teacher that has masks: "
        "python train.py scene.path=DIR init=RUN teacher=regions"
    )

    def __init__(
        self,
        model: GaussianModel,
        teacher: TeacherIdentity | None,
        cache_folder: Path | None = None,
        negatives: Tensor | None = None,
        settings: SelectSettings | None = None,
        cameras: Sequence[Camera] = (),
        **sensors: bool,  # those of find_things
    ) -> None:
        if model.features is None or len(model) == 0:
            raise UserError("this model has no features; add them with train.py scene.path=DIR init=RUN.")
        self.model, self.features, self.teacher, self._cache_folder = model, model.features, teacher, cache_folder
        self._negatives, self.settings = negatives, settings or SelectSettings()
        self._has_vocabulary = teacher is not None and is_at_hand(teacher)
        self._embedded: dict[str, Tensor] = {}
        self._cameras, self._sensors = cameras, sensors

    @staticmethod
    def of(run: Run) -> FeatureField:
        cameras = [named.camera for named in run.layout_cameras()]
        return FeatureField(
            run.model, run.teacher, run.folder, cameras=cameras, has_depth=run.has_depth, is_metric=run.is_metric
        )

    @cached_property
    def objects(self) -> ObjectSearch | None:
        if (table := self.model.objects) is None:
            return None
        if table.roles is None and self._cameras:
            nouns = self.vocabulary if self._has_vocabulary else None  # as at the end of training
            table = find_things(self.model, table, self._cameras, nouns, self.settings, **self._sensors)
        weights = weights_of(self._cache_folder)
        search = ObjectSearch(self.model, table, lambda: self.vocabulary, weights, self.settings)
        return search if len(search.catalog) else None

    def needs_objects(self, what: str) -> ObjectSearch:
        if self.objects is None:
            raise UserError(f"{what} needs objects, and this run has none. {as_installed(self.NO_OBJECTS)}")
        return self.objects

    def embed(self, phrases: Sequence[str]) -> Tensor:
        """Unit-length [P, C], on the model's device."""
        new = [phrase for phrase in dict.fromkeys(phrases) if phrase not in self._embedded]
        if new or not phrases:
            embeddings = self._fitting(embed_phrases(self.teacher, new, self._cache_folder))
            self._embedded |= dict(zip(new, embeddings, strict=True))
        return torch.stack([self._embedded[phrase] for phrase in phrases])

    def _fitting(self, embeddings: Tensor) -> Tensor:
        if embeddings.shape[1] != self.model.channels:
            raise UserError(
                f"the model's features have {self.model.channels} channels, but its teacher embeds phrases in "
                f"{embeddings.shape[1]}; select by a click, or train on the teacher's full width."
            )
        return embeddings.to(self.features.device)

    def embed_queries(self, phrases: Sequence[str]) -> Tensor:
        """As `embed`, of their canonical spellings. The default teacher's everyday nouns need no text encoder."""
        plain, (rows, embeddings) = list(map(self._plain, phrases)), self._noun_embeddings
        if others := [phrase for phrase in plain if phrase not in rows]:
            self.embed(others)
        return torch.stack([embeddings[rows[phrase]] if phrase in rows else self._embedded[phrase] for phrase in plain])

    def embed_example(self, example: object) -> Tensor:
        """Unit-length [C], of a picture or of an embedding of any length."""
        if isinstance(example, np.ndarray | Tensor) and example.ndim in (1, 2):
            embedding = torch.as_tensor(example).detach().to(self.features).squeeze(0)
            if embedding.shape != (channels := self.model.channels,):
                raise UserError(f"the embedding has shape {list(example.shape)}; give one of {channels} channels.")
            if not 0 < (length := float(embedding.norm())) < torch.inf:
                raise UserError(
                    "the embedding is zero or not finite; give one from scene.embed or the teacher's encoder."
                )
            return embedding / length
        if not isinstance(example, Picture):
            raise UserError(f"the query is of type {type(example).__name__}; give one phrase, picture or embedding.")
        self.needs_objects("a picture")
        return embed_picture(self.teacher, example).to(self.features)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The everyday nouns. Embedding them for another teacher than the default takes minutes, once."""
        words, embeddings = vocabulary_of(self.teacher, self._cache_folder)
        embeddings = self._fitting(embeddings)
        if not self._has_vocabulary:  # so that asking for them embeds nothing again
            self._embedded = dict(zip(words, embeddings, strict=True)) | self._embedded
        return words, embeddings

    def find(self, phrase: str, threshold: float = THRESHOLD) -> Selection:
        """By its looks alone: `select` reads a phrase's relation."""
        if self.objects is None:
            return self.match(self.embed_queries([phrase])[0], threshold)
        strictness = _strictness(threshold)
        if self.only_names and not self.is_name(phrase):
            raise Unanswerable(
                f"no thing is named '{phrase}', and the run's teacher has no text space. Ask for one of its names "
                f"({listed(self.only_names)}), or train with teacher=regions."
            )
        embedding = None if self.is_name(phrase) else self.embed_queries([phrase])[0]
        return self.objects.find(self._plain(phrase), embedding, strictness)

    def queries(self, phrase: str) -> Queries:
        """As `find` asks the objects."""
        return self.needs_objects("fitting").queries(self._plain(phrase), self.embed_queries([phrase])[0])

    @cached_property
    def only_names(self) -> list[str]:
        """Those that masks or the user gave, where no other phrase can be answered."""
        table = None if has_text_space(self.teacher) else self.model.objects
        return [] if table is None else sorted({*table.names.values()} - {*STRUCTURE_NAMES})

    def is_name(self, phrase: str) -> bool:
        """Whether only the things that were given that name answer to it, so that it needs no embedding."""
        plain = self._plain(phrase)
        is_noun = plain in self._noun_embeddings[0] and plain not in STRUCTURE_NAMES
        return not is_noun and self.objects is not None and bool(self.objects.named(plain))

    def match(self, embedding: Tensor, threshold: float = THRESHOLD) -> Selection:
        """From a phrase's unit-length embedding [C]. It reads no Gaussian's feature, and nothing back to the host."""
        if self.objects is not None:
            return self.objects.match(embedding, _strictness(threshold))
        cosines, settings = self.superpoints.features @ embedding, self.settings
        margins = cosines - self._negative_cosines
        # The usual cosine leaves out the matching superpoints, which can be most of the scene.
        above_usual = cosines - cosines.masked_fill(margins > 0, torch.nan).nanmedian(dim=0).values.nan_to_num(0)
        peaks = (self._nearby_solids * above_usual).amax(dim=1)
        similarities = above_usual / peaks.clamp_min(settings.least_peak * peaks.max() + 1e-12)
        is_present = (margins * self.superpoints.is_solid).max() > settings.least_margin
        return self._above(similarities, threshold, is_present)

    def strengths(self, phrase: str, selection: Selection) -> Tensor:
        """[N]: how well the phrase suits each Gaussian of its selection, to compare phrases by."""
        if self.objects is None or self.is_name(phrase):
            return selection.scores
        return self.objects.strengths(self.embed_queries([phrase])[0])

    def pick(self, camera: Camera, x: int, y: int) -> Selection:
        """The one object in column x and row y, or nothing."""
        picked = self.needs_objects("pick").catalog.pick(camera, x, y)
        return Selection.of_objects(self.model, [picked] if picked else [], picked.confidence if picked else 0.0)

    def click(self, camera: Camera, x: int, y: int, threshold: float = THRESHOLD) -> Selection:
        """What resembles the superpoint that shows most in column x and row y, unless that pixel is mostly empty."""
        in_pixel, features = weights_in_pixel(self.model, camera, x, y), self.superpoints.features
        weights = sum_by(self.superpoints.of_gaussian, in_pixel[:, None], len(features))[:, 0]
        distances = 1 - features @ features[weights.argmax()]
        # Half of a high quantile stands in for the median where the clicked object is most of the scene.
        usual = torch.maximum(distances.median(), distances.quantile(0.95) / 2).clamp_min(1e-4)
        return self._above(1 - distances / usual, threshold, weights.sum() > 0.5)

    def heat_map(self, selection: Selection, camera: Camera) -> Tensor:
        """[H, W] in 0..1. The mask is where it is above INSIDE."""
        cover = blend(self.model, selection.scores, camera)
        if self.model.objects is None:
            return cover
        least = self.settings.least_cover
        return cover / (cover + (1 - cover) * (least / (1 - least)))

    def label_map(self, labels: Tensor, camera: Camera) -> Tensor:
        """int64 [H, W]: the label that shows most in each pixel, or -1. Empty space counts for -1."""
        best = 1 - blend(self.model, (labels >= 0).float(), camera)
        winners = torch.full_like(best, -1, dtype=torch.int64)
        present = labels[labels >= 0].unique()
        for start in range(0, len(present), _LABELS_PER_PASS):
            some = present[start : start + _LABELS_PER_PASS]
            covers, index = blend(self.model, (labels[:, None] == some).float(), camera).max(dim=0)
            winners, best = torch.where(covers > best, some[index], winners), torch.maximum(covers, best)
        return winners

    def cosines(self, embeddings: Tensor, features: Tensor | None = None) -> Tensor:
        """[M, P], of stored or rendered features [M, D] once decoded. By default each Gaussian's own, ungrouped."""
        chunks = (self.features if features is None else features).split(_ROWS_PER_CHUNK)
        return torch.cat([F.normalize(self.model.decode(rows), dim=1) @ embeddings.T for rows in chunks])

    @cached_property
    def superpoints(self) -> SuperpointFeatures:
        if self._cache_folder is None:
            return describe_superpoints(self.model, self.features, self.settings.superpoints)
        return cached_superpoints(self.model, self.features, self.settings.superpoints, self._cache_folder)

    def _plain(self, phrase: str) -> str:
        return canonical(self._joined_names.get(canonical(phrase, ()), phrase), self._nouns)

    @cached_property
    def _joined_names(self) -> dict[str, str]:
        names = () if self.model.objects is None else self.model.objects.names.values()
        return {joined(name): name for name in names if " " in name}

    def _above(self, similarities: Tensor, threshold: float, is_present: Tensor) -> Selection:
        """From the superpoints' normalised similarities [P]."""
        check_threshold(threshold)
        scores = (self.settings.sharpness * (similarities - threshold)).sigmoid() * is_present
        return Selection(self.model, scores[self.superpoints.of_gaussian])

    @cached_property
    def _noun_embeddings(self) -> tuple[dict[str, int], Tensor]:
        """Those that are shipped, and the row of each."""
        words, embeddings = self.vocabulary if self._has_vocabulary else ([], torch.empty(0))
        rows = {word: row for row, word in enumerate(words)}
        if rows.keys() >= set(PICTURES):
            picture = F.normalize(embeddings[[rows[word] for word in PICTURES]].mean(dim=0, keepdim=True), dim=1)
            return rows | dict.fromkeys(CAPTION_WORDS, len(words)), torch.cat([embeddings, picture])
        return rows, embeddings

    @cached_property
    def _nouns(self) -> set[str]:
        return {*words_of(self.teacher), *CAPTION_WORDS}

    @cached_property
    def _negative_cosines(self) -> Tensor:
        """[P]: what a phrase has to beat. Half is the scene's usual value, since some things are just like "stuff"."""
        negatives = self.embed(NEGATIVES) if self._negatives is None else self._negatives.to(self.features)
        own = (self.superpoints.features @ negatives.T).amax(dim=1)
        return (own + own.median()) / 2

    @cached_property
    def _nearby_solids(self) -> Tensor:
        """[P, P]: 1 where the column's superpoint is solid and near the row's, else 0."""
        distances = torch.cdist(self.superpoints.positions, self.superpoints.positions)
        return ((distances < self.settings.peak_radius) & self.superpoints.is_solid).float()


def _strictness(threshold: float) -> float:
    check_threshold(threshold)
    return (1 - THRESHOLD) / (1 - threshold)
