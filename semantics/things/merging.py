"""Joining fragments into whole things, the likeliest pair first: a chair's back and its seat, a plant and its pot."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from semantics.things.candidates import Candidates
from semantics.things.fragments import Fragment
from semantics.things.settings import ThingSettings
from semantics.things.surfaces import XYZ, Surfaces
from semantics.things.weights import linear

Terms = dict[str, np.ndarray]  # [K] each; the logit that two groups are of one thing is linear in them
_PAIRS_PER_PASS = 256
_IOU_POWER = 1.5
_THINNEST = 0.02  # statures


class Groups:
    """F groups of fragments, at first one each. A merged group keeps the heavier one's number."""

    def __init__(
        self,
        fragments: Sequence[Fragment],
        candidates: Candidates,
        surfaces: Surfaces,
        stature: float,
        settings: ThingSettings,
    ) -> None:
        self._candidates, self._surfaces, self._stature, self._settings = candidates, surfaces, stature, settings
        count, sources = len(fragments), np.array([each.source for each in fragments], int)
        self.labels = np.full(len(surfaces), -1)  # [Q]
        for number, each in enumerate(fragments):
            self.labels[each.rows] = number
        self.is_left, self.confidences = (
            np.ones(count, bool),
            np.array([each.confidence * (each.fraction > settings.least_fraction) for each in fragments]),
        )
        self.ends = (
            np.array([surfaces.extents(each.rows) for each in fragments]).reshape(count, 2, XYZ[-1] + 1) / stature
        )
        self._named = np.where(candidates.is_named[sources] & (self.confidences > settings.least_nested), sources, -1)
        masses = surfaces.masses.astype(np.float32)
        self._sizes = candidates.members @ masses

        # Sums, to which merging adds
        objects, rows = np.nonzero(candidates.members & (self.labels >= 0))
        self._shared = np.zeros((count, len(self._sizes)), np.float32)  # the mass of each group in each candidate
        np.add.at(self._shared, (self.labels[rows], objects), masses[rows])
        self._masses = np.array([masses[each.rows].sum() for each in fragments])
        self._fractions = self._masses * [each.fraction for each in fragments]
        self._contacts = np.zeros((count + 1, count + 1))  # the last is for superpoints of no group
        np.add.at(self._contacts, tuple(self.labels[ends] for ends in surfaces.links), 1)

        self._kinds_of = np.c_[candidates.chance("seat"), candidates.chance("table", "standing"), candidates.parts]
        # [F, 3]: the chances of a seat, of other furniture and of a part
        self.kinds, self._looks = self._described(np.arange(count))

    def merge(self, logits_of: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        """Until no pair is likely to be of one thing. `logits_of` takes two lists of groups."""
        logits = np.full((len(self.ends),) * 2, -np.inf, np.float32)
        pairs = np.array([(one, other) for one in range(len(logits)) for other in self._near(one) if other > one])
        for start in range(0, len(pairs), _PAIRS_PER_PASS):
            ones, others = pairs[start : start + _PAIRS_PER_PASS].T
            logits[ones, others] = logits_of(ones, others)
        while logits.max(initial=-np.inf) > self._settings.least_merge:
            kept, gone = sorted(divmod(int(logits.argmax()), len(logits)), key=lambda each: -self._masses[each])
            self._join(kept, gone)
            logits[[kept, gone]] = logits[:, [kept, gone]] = -np.inf
            if len(others := self._near(kept)):
                logits[kept, others] = logits_of(np.full_like(others, kept), others)

    def terms(self, ones: np.ndarray, others: np.ndarray) -> Terms:
        """For K pairs of groups. Below, a is the smaller of each and b the larger."""
        sizes = np.diff(self.ends, axis=1)[:, 0] + _THINNEST
        lengths = np.linalg.norm(sizes[:, XYZ], axis=1)
        a, b = np.where(lengths[ones] < lengths[others], (ones, others), (others, ones))
        (low_a, high_a), (low_b, high_b) = (self.ends[each].swapaxes(0, 1) for each in (a, b))
        overlaps = np.minimum(high_a, high_b) - np.maximum(low_a, low_b)
        spans = np.maximum(high_a, high_b) - np.minimum(low_a, low_b) + _THINNEST
        same_heights, length = (overlaps / spans)[:, -1].clip(0, 1), spans[:, :-1].max(axis=1)
        one_above_other = (overlaps / np.minimum(sizes[a], sizes[b]))[:, :-1].clip(0, 1).min(axis=1)
        embedded, shapes = (overlaps / sizes[a]).clip(0, 1).min(axis=1), np.c_[sizes[:, :-1].max(axis=1), sizes[:, -1]]
        same_size = (np.minimum(shapes[a], shapes[b]) / np.maximum(shapes[a], shapes[b])).prod(axis=1)

        # What the masks say, by way of the candidates: [K, O] each
        confidences, shared, mass = self._candidates.confidences, self._shared, self._masses[:, None]
        in_a, in_b, both = shared[a] / mass[a], shared[b] / mass[b], shared[a] + shared[b]
        alone = [(confidences * shared[x] / (mass[x] + self._sizes - shared[x])).max(axis=1) for x in (a, b)]
        whole = (confidences * in_a * in_b * both / (mass[a] + mass[b] + self._sizes - both)).max(axis=1)
        outlines = confidences * (shared[b] / (mass[b] + self._sizes - both + 1e-9)) ** 2
        in_outlines = (outlines * in_a).sum(axis=1) / (outlines.sum(axis=1) + 0.05)
        both_sure, contact = np.minimum(*alone), np.sqrt(self._contacts[a, b] / (self._contacts[a].sum(axis=1) + 1))

        # What the names say
        (seat_a, furniture_a, part_a), (seat_b, furniture_b, part_b) = self.kinds[a].T, self.kinds[b].T
        seat, seats = np.maximum(seat_a, seat_b), np.sqrt(seat_a * seat_b)
        loose = 1 - np.maximum(seat_a + furniture_a, seat_b + furniture_b)
        nouns = len(self._candidates.words)
        alike, same_name = (_cosines(looks[a], looks[b]) for looks in (self._looks, self._looks[:, :nouns]))
        return {
            "bias": np.ones(len(a)),
            "whole": whole / np.maximum(*alone).clip(0.1),
            "in_one_object": (confidences * in_a * in_b).max(axis=1),
            "in_outlines": in_outlines * (1 - furniture_b),  # a table's masks take in what stands on it
            "apart": (confidences * shared[b] / (mass[b] + self._sizes - shared[b]) * (1 - in_a)).max(axis=1) ** 2,
            "scrap": 1 - self._fractions[a] / self._masses[a],
            "sure": alone[0],
            "sure_and_unlike": both_sure * (1 - alike),
            "sure_and_abreast": both_sure * same_heights * (1 - one_above_other),
            "contact": contact,
            "same_heights": same_heights,
            "one_above_other": one_above_other,
            "on_top": ((low_a[:, -1] + high_a[:, -1]) / 2 > high_b[:, -1]) * one_above_other * (1 - seat),
            "embedded": embedded,
            "log_growth": np.log(spans / sizes[b])[:, :-1].mean(axis=1),
            "log_length": np.log(length).clip(-1.2, 0),
            "alike": alike,
            "twins": np.sqrt(both_sure) * alike**2 * same_size * (1 - seat * (1 - same_heights)),
            "namesakes": same_name**2 * (2 * (contact + embedded)).clip(max=1) * (1 - same_size / 2) * loose,
            "part": (contact > 0) * np.maximum(part_a, part_b),
            "seats": seats,
            "one_seat": seats * (2.5 - 2 * length / self._settings.longest_seat).clip(0, 1),
            "seat_of_tiers": seat * (1 - same_heights),
            "seat_too_long": seat * (length / self._settings.longest_seat - 1).clip(0, 1),
            "furniture": np.sqrt(furniture_a * furniture_b),
            "thing_by_furniture": furniture_b * (1 - part_a - furniture_a),
        }

    def logits(self, weights: Mapping[str, float], ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[K]: that two groups are of one thing."""
        terms = self.terms(ones, others)
        return linear(weights, terms) + linear(vars(self._settings.priors), terms)

    def _near(self, one: int) -> np.ndarray:
        """The other groups that it could be merged with. Two that masks named are two things."""
        gaps = np.maximum(self.ends[:, 0] - self.ends[one, 1], self.ends[one, 0] - self.ends[:, 1]).max(axis=1)
        gaps[one], named = np.inf, self._named
        is_other = (named[one] >= 0) & (named >= 0) & (named != named[one])
        return np.flatnonzero(self.is_left & ~is_other & (gaps < self._settings.near))

    def _join(self, kept: int, gone: int) -> None:
        for sums in (self._shared, self._masses, self._fractions, self._contacts, self._contacts.T):
            sums[kept] += sums[gone]
        for best in (self.confidences, self._named):
            best[kept] = max(best[kept], best[gone])
        self.labels[self.labels == gone], self.is_left[gone], self._contacts[:, gone] = kept, False, 0
        self.ends[kept] = self._surfaces.extents(np.flatnonzero(self.labels == kept)) / self._stature
        self.kinds[[kept]], self._looks[[kept]] = self._described(np.array([kept]))

    def _described(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kinds and the looks of the candidates that resemble each group."""
        shared, candidates = self._shared[groups], self._candidates
        weights = (shared / (self._masses[groups, None] + self._sizes - shared)) ** _IOU_POWER * candidates.confidences
        weights /= weights.sum(axis=1, keepdims=True)
        return weights @ self._kinds_of, weights @ candidates.looks


def _cosines(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(ones, axis=1) * np.linalg.norm(others, axis=1)
    return ((ones * others).sum(axis=1) / lengths.clip(1e-12)).clip(0)
