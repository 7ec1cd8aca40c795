"""Tracks: the keypoints, one to a photo, that show one point."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from scene.poses.keypoints import Keypoints, ranks_within
from scene.poses.matching import Matches
from utils.connected_components import connected_components

LONGEST_TRACK = 48  # a point costs bundle adjustment the square of its observations
_UNCHAINING_ROUNDS, _MOST_DOUBLES = 5, 0.3  # the latter as a fraction of a track


@dataclass(frozen=True)
class Tracks:
    """O observations of P points, track after track, and within a track by photo."""

    keypoints: Tensor  # int64 [O]
    track_of: Tensor  # int64 [O]
    count: int
    photo_count: int
    room: int  # keypoints of a photo

    @staticmethod
    def joining(matches: Matches, keypoints: Keypoints) -> "Tracks":
        """The connected components of the matches.

        Wrong matches chain tracks together, which shows as several keypoints in one photo. Such a component loses the
        matches of its weaker pairs of photos until it falls apart. A few doubles may remain.
        """
        members, edges = matches.keypoints.unique(return_inverse=True)
        strengths, places = matches.counts[matches.pair_of], torch.arange(len(members), device=members.device)
        unjoined = Tracks(members, places, len(members), len(keypoints.pixels), keypoints.room)
        labels = connected_components(edges, len(places))
        for _ in range(_UNCHAINING_ROUNDS):
            tracks = unjoined.regrouped(labels)
            is_chain = tracks.sums((~tracks.is_alone()).long()) > _MOST_DOUBLES * tracks.lengths + 2
            in_chain = is_chain[labels.unique(return_inverse=True)[1]]
            chained = in_chain[edges[:, 0]].nonzero()[:, 0]
            if not len(chained):
                return tracks
            stronger = chained[strengths[chained].argsort(stable=True)[len(chained) // 3 :]]
            edges, strengths = edges[stronger], strengths[stronger]
            labels = connected_components(edges, len(places), labels.where(~in_chain, places))
        return unjoined.regrouped(labels)

    @staticmethod
    def none(keypoints: Keypoints) -> "Tracks":
        empty = keypoints.pixels.new_zeros(0, dtype=torch.int64)
        return Tracks(empty, empty, 0, len(keypoints.pixels), keypoints.room)

    def regrouped(self, labels: Tensor) -> "Tracks":
        """With a track for each label."""
        labels, order = labels.sort(stable=True)
        distinct, track_of = labels.unique_consecutive(return_inverse=True)
        return replace(self, keypoints=self.keypoints[order], track_of=track_of, count=len(distinct))

    @cached_property
    def photo_of(self) -> Tensor:
        return self.keypoints // self.room

    @cached_property
    def starts(self) -> Tensor:
        return starts_of(self.track_of, self.count)

    @property
    def lengths(self) -> Tensor:
        return self.starts.diff()

    @property
    def per_photo(self) -> Tensor:
        return torch.bincount(self.photo_of, minlength=self.photo_count)

    def where(self, is_kept: Tensor) -> tuple["Tracks", Tensor]:
        """Those observations, in the tracks that keep at least two; and which tracks these were."""
        is_kept = is_kept & (self.sums(is_kept.long()) >= 2)[self.track_of]
        kept = is_kept.nonzero()[:, 0]
        survivors, track_of = self.track_of[kept].unique_consecutive(return_inverse=True)
        return replace(self, keypoints=self.keypoints[kept], track_of=track_of, count=len(survivors)), survivors

    def sums(self, whole_numbers: Tensor) -> Tensor:
        """[P, ...] from int64 [O, ...]."""
        return whole_numbers.new_zeros(self.count, *whole_numbers.shape[1:]).index_add_(0, self.track_of, whole_numbers)

    def is_alone(self) -> Tensor:
        """[O]: no other observation of its track is in its photo."""
        places = self.track_of * self.photo_count + self.photo_of
        _, place_of, counts = places.unique_consecutive(return_inverse=True, return_counts=True)
        return counts[place_of] == 1

    def shortened(self) -> tuple["Tracks", Tensor]:
        """With long tracks dealt out into several, each of which spans the whole; and the track that each is of."""
        hands = (self.lengths + LONGEST_TRACK - 1) // LONGEST_TRACK
        observations = torch.arange(len(self.track_of), device=hands.device)
        labels = (hands.cumsum(0) - hands)[self.track_of] + observations % hands[self.track_of]
        return self.regrouped(labels), torch.arange(self.count, device=hands.device).repeat_interleave(hands)

    def thinned(self, per_photo: int) -> tuple["Tracks", Tensor]:
        """The tracks that are among some photo's `per_photo` first, where longer ones tend to come earlier.

        Chance has a say, or a photo would keep only the tracks that it shares with its nearest cluster.
        """
        luck = (torch.arange(self.count, device=self.track_of.device) * 40_503 % 65_521 + 1) / 65_522
        merit = luck.log() / (self.lengths.clamp(max=8) - 1.5)
        is_wanted = ranks_within(self.photo_of, merit[self.track_of]) < per_photo
        return self.where((self.sums(is_wanted.long()) > 0)[self.track_of])

    def followed_by(self, other: "Tracks") -> "Tracks":
        keypoints, track_of = [self.keypoints, other.keypoints], [self.track_of, other.track_of + self.count]
        return replace(
            self, keypoints=torch.cat(keypoints), track_of=torch.cat(track_of), count=self.count + other.count
        )


def starts_of(groups: Tensor, count: int) -> Tensor:
    """[count + 1]: where each number begins in sorted `groups`."""
    return torch.searchsorted(groups, torch.arange(count + 1, device=groups.device))
