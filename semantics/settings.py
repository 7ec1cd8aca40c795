"""The thresholds that shape a selection, apart from the learned weights. FeatureField and find_objects take them."""

from dataclasses import dataclass, field

from semantics.things.settings import ThingSettings
from utils.user_error import UserError

THRESHOLD = 0.7  # of the way from the scene's usual cosine to the best one nearby


@dataclass(frozen=True)
class SuperpointSettings:
    """The over-segmentation, by masks or by features, and the superpoints' mean features."""

    most_by_masks: int = 8192
    per_mask: int = 100  # superpoints for each mask of a usual view
    by_features: int = 2048  # superpoints of a model without masks
    mask_samples: int = 24  # Gaussians for each superpoint, from which k-means finds the centres
    feature_samples: int = 30
    mask_position_weight: float = 1.5  # of a contracted position, against a mask code of unit length
    feature_position_weight: float = 1.0  # likewise, against features of unit variance
    small_mask_power: float = 0.25  # a mask's code counts as its area to the minus this
    sampling_power: float = 0.4  # Gaussians are drawn by their weight to this, so that small things get superpoints
    least_contact: float = 0.002  # two superpoints touch above this fraction of their Gaussians' neighbours
    bandwidth: float = 0.05  # the squared distance, in units of the variance, beyond which features are not smoothed
    smoothing_rounds: int = 4
    least_opacity: float = 0.15  # of the median superpoint's; a fainter one cannot set a phrase's peak


@dataclass(frozen=True)
class AgreementSettings:
    """Growing each mask into the superpoints that the masks of several views vote for."""

    seed_views: int = 64  # whose masks are grown; a fixed number keeps the cost linear in the views
    rounds: int = 3
    join_iou: float = 0.42  # a mask above this is the same thing, seen from elsewhere
    explained_iou: float = 0.75  # a mask that fits an object so well would only grow into a copy of it
    copy_iou: float = 0.8
    least_seen: float = 0.2  # of a superpoint's usual weight in a view, before the votes say anything about it
    least_known: float = 0.3  # of a mask, on superpoints seen so far, before it can be judged
    least_views: int = 3
    least_vote: float = 0.45  # of a superpoint's weight lies inside the masks


@dataclass(frozen=True)
class AnswerSettings:
    """Which objects may answer a phrase, and as what."""

    least_kind: float = 0.5  # the chance of its nouns, for an object to be a seat, or the fitting that is asked for
    largest_mark: float = 0.01  # of a picture; a larger object in the structure answers only to its own noun
    known_cosine: float = 0.955  # of some words to an everyday noun, for them to be its synonym
    least_held: float = 0.7  # of an object lies in a thing, for it to be a part of that
    same_outline: float = 0.9  # the IoU of an object with a thing, above which the thing answers for it
    furniture_outline: float = 0.3  # likewise for furniture, which is wanted with its legs


@dataclass(frozen=True)
class RelationSettings:
    """How things lie to each other. Lengths are fractions of the things' own, so they suit any unit."""

    # Standing and hanging
    contact: float = 0.1  # of a thing's diagonal: so far the surfaces of things that touch may be off
    sunk: float = 0.33  # of a thing's height may lie below the surface that it stands on
    overhang: float = 0.1  # of a thing's width: its centre may lie so far beside its support
    past_edge: float = 0.01  # of a support's Gaussians may be strays beyond its edge
    least_support: float = 0.5  # of the side of a thing's footprint, its support's length
    least_beneath: int = 8  # Gaussians of a support, the nearest, give its height under a thing
    upper_surface: float = 0.6  # the quantile of their heights that is the surface; the others are sides and legs
    widest_hole: float = 0.25  # of a support's width: so far from a thing they may lie
    least_level: float = 0.25  # of a support's Gaussians about a thing, those in that surface against those above
    thin: float = 0.4  # of its length and its height, the width of what lies flat against a wall
    least_attached: float = 0.5  # of a thing's surface touches the wall or the like that it hangs on
    # A thing that touches nothing takes the support of least cost: the gap, against its width plus its height.
    wall_cost: float = 0.8  # is added for a wall or a ceiling, since most things stand
    raised_cost: float = 2.0  # times the gap to a table or the like: small things seldom have legs
    most_cost: float = 1.3
    least_unmasked: float = 0.15  # of a scene is in no thing or structure, for what stands on that to take none
    flat: float = 0.2  # of its width, the height of a rug or a tray

    # Above, inside, between and beside
    interleaved: float = 0.5  # of the lesser height, that a thing may reach below the top of one that it is above
    leaning: float = 0.3  # of the smaller one's length plus the rise: so far to the side it may be
    spilling: float = 1.5  # of a container's length, the width of what it holds
    off_line: float = 0.5  # of the way to the nearer end: so far from the line what is between them may lie
    wider_span: float = 1.5  # of the closest pair of ends with something between them, another pair's distance
    least_offset: float = 0.25  # of the way to clearing each other, for one thing to be to a side of another
    cone: float = 0.7  # of its offset in any other direction, likewise measured
    near: float = 0.1  # of a place's diagonal: so much more than twice the nearest one's gap is still near it
    farther: float = 0.5  # the same, for what is above it, under it or to its side
    surer_place: float = 2.5  # how much more strictly a place in the singular is asked for at first


@dataclass(frozen=True)
class SelectSettings:
    superpoints: SuperpointSettings = SuperpointSettings()
    agreement: AgreementSettings = AgreementSettings()
    things: ThingSettings = field(default_factory=ThingSettings)
    answers: AnswerSettings = AnswerSettings()
    relations: RelationSettings = RelationSettings()

    # Scoring superpoints by their mean feature
    least_margin: float = 0.005  # of cosine over the negatives, somewhere in the scene, for a phrase to match at all
    peak_radius: float = 1.0  # in contracted units, of which 1 holds about half of the Gaussians
    least_peak: float = 0.75  # of the scene's best; weaker surroundings are still measured against this
    sharpness: float = 10.0  # of the sigmoid about the threshold

    # Masks. Objects leave out floaters and the Gaussians that straddle their edges.
    least_cover: float = 0.35  # of a pixel, for it to be in the mask of a model with objects

    # Instances. The objects that answer are their fragments, and those that lie together are one instance.
    near_side: float = 0.1  # of a fragment: the gap to another is measured from so much of it
    widest_gap: float = 0.9  # between fragments of one instance, against their spreads
    same_place: float = 0.7  # likewise between their centres, for them to be one instance whatever else holds
    twin_cosine: float = 0.94  # fragments that look so alike are two things side by side,
    twin_areas: float = 0.4  # if the smaller has so much of the larger one's area
    sure_thing: float = 0.5  # two things of this confidence are never one instance

    # The list of objects
    few_views: float = 2.0  # an object that so many views agree on gets half of its support as its confidence
    contained: float = 0.8  # of a child lies in its parent
    parent_growth: float = 1.1  # of a parent over its child, at least
    pick_smaller: float = 0.15  # a pick's merit is the confidence times the area to the minus this


def check_threshold(threshold: float) -> None:
    if not 0 < threshold < 1:
        raise UserError(f"threshold is {threshold:g}; give a value between 0 and 1. Lower values select more.")
