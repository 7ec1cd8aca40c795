"""Joining fragments into whole things, the likeliest pairs first: a chair's back and its seat, a plant and its pot."""

from collections.abc import Callable, Mapping

import numpy as np

from semantics.things.candidates import Candidates
from semantics.things.fragments import Fragments
from semantics.things.nouns import FURNITURE, of_kind
from semantics.things.settings import ThingSettings
from semantics.things.sizes import closeness, excess, misfit
from semantics.things.structure import Structure
from semantics.things.surfaces import Sets, crossed, sizes_of
from semantics.things.weights import Terms, linear

_LEAST_HELD = 0.05  # of a group, for a candidate to say anything of it
_SCRAP = 0.1  # of a group's area
_IOU_POWER = 1.5
_THINNEST, _FLUSH = 0.03, 0.1  # metres
_ROUND_LOGITS = 1.5  # pairs so far below the likeliest one are merged in the same round


class Groups:
    """F groups of fragments, at first one each. A merged group keeps the lower number."""

    def __init__(
        self,
        fragments: Fragments,
        candidates: Candidates,
        wholeness: np.ndarray,
        structure: Structure,
        settings: ThingSettings,
    ) -> None:
        self.candidates, self._structure, self._settings = candidates, structure, settings
        self.labels, sources, sets = fragments.labels, fragments.sources, candidates.sets
        own, count = Sets.by_label(self.labels, sets.surfaces), len(sources)
        self.is_left, self.extents = np.ones(count, bool), own.extents()

        # Those of each group's best fragment
        strength = fragments.fractions**0.5 * (fragments.fractions > settings.least_fraction)
        self.confidences, self.wholeness = (each[sources] * strength for each in (candidates.confidences, wholeness))
        self.named = np.where(candidates.is_named[sources] & (strength > 0.5), sources, -1)

        # Sums, to which merging adds. The last row is for the superpoints of no group.
        self.areas = own.areas
        self.in_planes = own.areas * own.mean(structure.labels >= 0)
        areas, (ones, others) = sets.surfaces.areas[sets.rows], sets.surfaces.links
        self._shared = crossed(self.labels[sets.rows], sets.owners, (count + 1, len(candidates)), areas)
        self._contacts = crossed(self.labels[ones], self.labels[others], (count + 1, count + 1))

        self._sizes, self._wholeness = sets.areas.astype(np.float32), wholeness.astype(np.float32)
        kinds = [candidates.chance(*kinds) for kinds in (("seat",), ("table",), FURNITURE, ("part",))]
        self._traits = np.column_stack([*kinds, candidates.thing_chances, candidates.embeddings])
        self._described, self._alone = self._describe(np.arange(count))
        self._parts = self.kinds[-1].copy()  # the chance of a part that has yet to find its thing

    @property
    def kinds(self) -> np.ndarray:
        """[4, F]: the chances of a seat, a table, any furniture and a part."""
        return self._described[:, :4].T

    @property
    def chances(self) -> np.ndarray:
        """[F, V]: of each noun."""
        return self._described[:, 4 : 4 + len(self.candidates.words)]

    @property
    def size_chances(self) -> np.ndarray:
        """[F, S]: that its noun has each of the usual sizes."""
        return self.chances @ self.candidates.usual_sizes.of_noun

    def if_whole(self, *kinds: str) -> np.ndarray:
        """[F]: the chance of those kinds, given that it is no part: a stool's top may look most like a "stand"."""
        return self.chances @ of_kind(self.candidates.words, *kinds).float().numpy()

    def merge(self, logits_of: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        """Until no pair is likely to be of one thing. `logits_of` takes the smaller and the larger of some pairs."""
        numbers = changed = np.arange(len(self.areas))
        logits = np.full((len(numbers),) * 2, -np.inf)
        while len(changed):
            smaller, larger = self._near(changed)
            logits[smaller, larger] = logits[larger, smaller] = logits_of(smaller, larger)
            best, least = logits.argmax(axis=1), max(self._settings.least_merge, logits.max() - _ROUND_LOGITS)
            changed = np.flatnonzero((best[best] == numbers) & (numbers < best) & (logits[numbers, best] > least))
            self._join(changed, best[changed])
            logits[np.r_[changed, best[changed]]] = logits[:, np.r_[changed, best[changed]]] = -np.inf

    def terms(self, a: np.ndarray, b: np.ndarray) -> Terms:
        """For K pairs of groups, of which a is the smaller. The logit that they are of one thing is linear in them."""
        extents, usual = self.extents * self._structure.metres, self.candidates.usual_sizes
        (low_a, high_a), (low_b, high_b) = (extents[each].swapaxes(0, 1) for each in (a, b))
        union = np.stack([np.minimum(low_a, low_b), np.maximum(high_a, high_b)], axis=1)
        own, spans = (each[:, 1] - each[:, 0] + _THINNEST for each in (extents, union))
        overlaps, shapes = np.minimum(high_a, high_b) - np.maximum(low_a, low_b), sizes_of(extents)[:, ::2] + _THINNEST
        footprint, same_heights = (overlaps / spans)[:, :-1].clip(0, 1).mean(axis=1), (overlaps / spans)[:, -1].clip(0)
        one_above_other = (overlaps / np.minimum(own[a], own[b]))[:, :-1].clip(0, 1).min(axis=1)
        same_size = (np.minimum(shapes[a], shapes[b]) / np.maximum(shapes[a], shapes[b])).prod(axis=1)
        steps = np.minimum(abs(high_a - high_b), abs(low_a - low_b))[:, :-1]
        contact = np.sqrt(self._contacts[a, b] / (self._contacts[a].sum(axis=1) + 1))
        interlock = (2 * (contact + (overlaps / own[a]).clip(0, 1).min(axis=1))).clip(max=1)
        patches, (sure, whole) = self.in_planes / self.areas * (1 - self.wholeness), self._alone.T
        together, whole_together = self._together(a, b)

        (seat, table, furniture, _), part, by_size = self.kinds, self._parts, self.size_chances
        any_seat, both_seats = np.maximum(seat[a], seat[b]), np.sqrt(seat[a] * seat[b])
        errors = usual.errors(sizes_of(union)) * self._structure.scale_trust
        too_large, shared_nouns = excess(errors), np.sqrt(self.chances[a] * self.chances[b])
        same_name, strict = shared_nouns.sum(axis=1), (by_size[a] + by_size[b]) * usual.is_strict
        same_kind = np.maximum(both_seats, np.sqrt(by_size[a] * by_size[b]) @ usual.is_strict)
        namesakes_fit = (shared_nouns @ usual.of_noun * closeness(too_large)).sum(axis=1)
        own_errors = usual.errors(sizes_of(extents[a])) * self._structure.scale_trust
        too_short = (by_size[a] * (1 - closeness(own_errors[0].clip(max=0)))).sum(axis=1)
        looks_a, looks_b = (self._described[each, 4 + len(self.candidates.words) :] for each in (a, b))
        alike = np.einsum("kc,kc->k", looks_a, looks_b).clip(0)
        twins = np.minimum(sure[a], sure[b]) ** 0.5 * alike**2 * same_size
        return {
            "bias": np.ones(len(a)),
            "together": together / np.maximum(sure[a], sure[b]).clip(0.1),
            "more_whole": whole_together - np.minimum(whole[a], whole[b]),
            "whole": self.wholeness[a],
            "patch": np.maximum(patches[a], patches[b]),
            "contact": contact,
            "gap": (-overlaps).max(axis=1).clip(0) / self._settings.near,
            "flush": np.exp(-steps.mean(axis=1) / _FLUSH),
            "footprint": footprint,
            "on_top": ((low_a[:, -1] + high_a[:, -1]) / 2 > high_b[:, -1]) * one_above_other * (1 - any_seat),
            "namesakes_fit": namesakes_fit,
            "completes": too_short * namesakes_fit,
            "seat_at_table": np.sqrt(seat[a] * table[b]) + np.sqrt(seat[b] * table[a]),
            "fit": ((by_size[a] + by_size[b]) / 2 * closeness(misfit(errors))).sum(axis=1),
            # Those of MergePriors
            "part": (contact > 0) * (2 * np.maximum(part[a], part[b]) - 1).clip(0),
            "furniture": np.sqrt(furniture[a] * furniture[b]) * same_name,
            "one_piece": same_kind * (strict * closeness(1.5 * too_large)).sum(axis=1) / strict.sum(axis=1).clip(1e-9),
            "one_place": both_seats * (3 * footprint - 1).clip(0, 1),
            "namesakes": same_name**2 * interlock * (1 - same_size / 2) * (1 - np.maximum(furniture[a], furniture[b])),
            "twins": twins * (1 - any_seat * (1 - same_heights)) * (1 - too_short * same_kind),
        }

    def logits(self, weights: Mapping[str, float], smaller: np.ndarray, larger: np.ndarray) -> np.ndarray:
        """[K]: that two groups are of one thing."""
        terms = self.terms(smaller, larger)
        return linear(weights, terms) + linear(vars(self._settings.priors), terms)

    def _together(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """[2, K]: the best confidence and wholeness of a candidate, times how well it fits both groups at once."""
        areas, found = self.areas.astype(np.float32), np.zeros((2, len(a)), np.float32)
        is_held = self._shared[:-1] > _LEAST_HELD * areas[:, None]
        pairs, holders = divmod(np.flatnonzero(is_held[a] & is_held[b]), len(self._sizes))
        (in_a, area_a), (in_b, area_b) = ((self._shared[each[pairs], holders], areas[each[pairs]]) for each in (a, b))
        fits = in_a / area_a * in_b / area_b * (in_a + in_b) / (area_a + area_b + self._sizes[holders] - in_a - in_b)
        for best, merits in zip(found, (self.candidates.confidences, self._wholeness), strict=True):
            np.maximum.at(best, pairs, merits[holders] * fits)
        return found

    def _near(self, changed: np.ndarray) -> np.ndarray:
        """[2, K]: the smaller and the larger of the pairs in which those could be.

        Two that were given names are two things, unless a named candidate holds both: a detector finds parts too.
        """
        (low, high), named = self.extents.swapaxes(0, 1), self.named
        gaps = np.maximum(low[changed, None] - high, low - high[changed, None]).max(axis=2) * self._structure.metres
        is_other = (named[changed, None] >= 0) & (named >= 0) & (named != named[changed, None])
        holders = (self._shared[:-1, self.candidates.is_named] > self.areas[:, None] / 2).astype(np.float32)
        is_other &= holders[changed] @ holders.T == 0
        rows, others = np.nonzero(self.is_left & ~is_other & (gaps < self._settings.near))
        ones, lengths = changed[rows], np.linalg.norm(sizes_of(self.extents), axis=1)
        pairs = np.where(lengths[ones] < lengths[others], (ones, others), (others, ones))
        return pairs[:, (ones < others) | ~np.isin(others, changed)]

    def _join(self, kept: np.ndarray, gone: np.ndarray) -> None:
        is_larger = self.areas[kept] > self.areas[gone]
        larger, smaller = np.where(is_larger, (kept, gone), (gone, kept))
        is_scrap = self.areas[smaller] < _SCRAP * self.areas[larger]
        self._parts[kept] = self._parts[larger] * np.where(is_scrap, 1, self._parts[smaller])
        for sums in (self._shared, self.areas, self.in_planes, self._contacts, self._contacts.T):
            sums[kept] += sums[gone]
        for best in (self.confidences, self.wholeness, self.named):
            best[kept] = np.maximum(best[kept], best[gone])
        numbers = np.r_[np.arange(len(self.areas)), -1]
        numbers[gone], self.is_left[gone], self._contacts[:, gone] = kept, False, 0
        self.labels = numbers[self.labels]
        joined = Sets.by_label(np.where(np.isin(self.labels, kept), self.labels, -1), self.candidates.sets.surfaces)
        self.extents[kept], (self._described[kept], self._alone[kept]) = joined.extents(), self._describe(kept)

    def _describe(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the candidates that resemble each group: their mean traits, and the best confidence and wholeness."""
        shared, areas, sure = (
            self._shared[groups],
            self.areas[groups, None].astype(np.float32),
            self.candidates.confidences,
        )
        ious = shared / (areas + self._sizes - shared)
        weights = ious**_IOU_POWER * sure
        traits = weights / weights.sum(axis=1, keepdims=True).clip(1e-30) @ self._traits
        looks = traits[:, 4 + len(self.candidates.words) :]
        looks /= np.linalg.norm(looks, axis=1, keepdims=True).clip(1e-12)
        return traits, np.stack([sure * ious, self._wholeness * ious**2], axis=1).max(axis=2, initial=0)
