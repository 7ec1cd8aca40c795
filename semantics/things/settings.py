"""The thresholds that shape the structure and the things, apart from the learned weights.

Lengths are in units of a surface's usual distance from the cameras, which is about 1.5 m in a room. Those of furniture
are in metres; in a capture without that unit, the cameras are taken to be 1.5 m above the floor.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlaneSettings:
    """Finding the planes of floor, walls and ceiling."""

    tolerance: float = 0.05  # a superpoint so near to a plane lies in it; more for a far one
    least_area: float = 0.002  # of all surface lies in a plane
    most_slope: float = 0.12  # of a floor against the cameras' up
    most_tilt: float = 0.06  # a floor that slopes less gives the things' up
    beyond_weight: float = 5.0  # of what lies under a floor, against what lies in it; so a table top is none
    depths_beyond: tuple[float, float] = (0.25, 2.0)  # surfaces so far under a floor, however they face,
    most_beyond: float = 0.25  # have at most so much of its area
    most_walls: int = 40  # planes that are tried
    widest_gap: float = 0.6  # within one wall
    least_size: tuple[float, float] = (0.4, 0.6)  # a wall's width and height
    least_distance: float = 0.25  # of a wall from its cameras
    overhang: float = 0.3  # a wall goes on so far past its ends
    depth_behind: float = 1.0  # what lies further behind a wall was seen through a door or a window
    strip: float = 0.2  # a wall is judged in upright strips of this width
    most_behind: float = 0.4  # of a clear strip's area lies behind it,
    least_flat: float = 0.3  # and so much of what lies about it faces as the wall does
    least_clear: float = 0.5  # of a wall lies in clear strips


@dataclass(frozen=True)
class StructureSettings:
    """Telling structure from the things that lie in it or stand against it. Heights are in a plane's tolerances."""

    least_wall_chance: float = 0.08  # of a wall's own nouns, or those of what is found on walls, over all its area
    least_level_chance: float = 0.25  # likewise for a floor or a ceiling
    most_front_chance: float = 0.08  # of a wall's own nouns, in a plane that stands before another
    furniture_depths: tuple[float, float] = (0.12, 0.8)  # a plane of furniture so far before a wall is none itself
    wall_slab: tuple[float, float] = (1.5, 4)  # how far before a wall and behind it a superpoint is of it
    level_slab: tuple[float, float] = (1, 8)
    least_named: float = 0.3  # the chance of its nouns, for a superpoint outside the planes to be structure
    thickest: float = 4  # what is named as structure goes with a plane up to this height
    most_no_thing: float = 0.6  # the chance of structure's nouns, or a shadow's and the like, for a candidate
    least_in_plane: float = 0.6  # of a candidate, for it to be structure or a fitting
    least_fitting: tuple[float, float] = (0.25, 0.4)  # the wholeness of a picture, a door or a rug: small, and large
    largest_fitting: float = 1.3  # metres; a larger one must have a noun of the kind that is found on planes,
    least_chance: float = 0.3  # with this chance,
    stands_out: float = 0.3  # or stand so far before its plane
    surest_echo: tuple[float, float] = (0.95, 0.75)  # without depth: its chance of furniture, and its size's fit
    foot: float = 0.4  # a thing keeps its superpoints from this height above the floor


@dataclass(frozen=True)
class MergePriors:
    """Added to the learned logit that two groups are of one thing, for cases of which the labels have too few."""

    part: float = 1.2  # one has a part's name, such as "leg", and touches the other
    furniture: float = 1.5  # both are furniture of one name, as a cupboard's top and its front are
    one_piece: float = 3.0  # they are of one kind, and together no larger than one of it
    one_place: float = 2.5  # both are of a seat, and have one footprint
    namesakes: float = 2.0  # they have one name and reach into each other, as a tree's crown and trunk do
    twins: float = -4.0  # they are alike in looks and in size, as pictures in a row are


@dataclass(frozen=True)
class ThingSettings:
    planes: PlaneSettings = PlaneSettings()
    structure: StructureSettings = StructureSettings()
    priors: MergePriors = MergePriors()

    # Names
    temperature: float = 0.06  # of the softmax over the nouns, in normalised similarity
    part_prior: float = 0.002  # of a part's noun, such as "armrest", as the name of a whole thing
    scene_prior: float = 0.5  # a noun's prior is the count of other things with it, and a fifth, to this power
    word_lead: float = 0.2  # a word of one's own names an object if it is at most so far below the best noun
    least_sure: float = 0.5  # the chance of a name and its synonyms, below which it is a guess

    # Candidates and fragments
    least_confidence: float = 0.1  # of an object
    link_radii: float = 2.0  # superpoints touch within so many times the sum of their radii,
    link_gap: float = 0.03  # and this,
    longest_link: float = 0.25  # but no further
    # A piece of a candidate strays if it lies so many of the largest one's lengths off; and more by its relative size
    stray_gaps: tuple[float, float] = (0.1, 1.5)
    pair_lead: float = 0.3  # of a candidate's wholeness over that of two alike halves, for it to be one thing
    named_wholeness: float = 0.25  # of a candidate that masks or a detector named, at least
    least_wholeness: float = 0.05
    most_taken: float = 0.35  # of a candidate, by more whole ones
    least_nested: float = 0.2  # the wholeness of one that is cut out of another,
    nested_size: float = 0.5  # if it is so much smaller
    most_alike: float = 0.5  # and looks no more like it than this
    least_fragment: float = 0.06  # a fragment's confidence

    # Things, in metres
    stature_trust: float = 0.6  # a size's error counts so much where the metre comes from the cameras' height
    near: float = 0.2  # groups of fragments with a wider gap are never merged
    least_merge: float = 0.0  # the logit that two groups are of one thing
    least_thing: float = 0.12  # the confidence of a thing's best fragment,
    least_fraction: float = 0.1  # which is so much of its object, and no stray of it
    least_standing: float = 0.25  # the chance of a noun of furniture, for a thing to reach the floor
    highest_standing: float = 1.0  # unless it begins above this,
    highest_seat: float = 0.9  # or a seat above this,
    contact: float = 0.075  # or so near to the top of a wider thing
    least_width: float = 0.5  # of furniture, of which often only a chair's back or a cupboard's front shows
    of_usual_width: float = 0.9  # of its nouns, any thing has
    blur: float = 0.05  # so far a thing's place may be off, and its box allows for that
    table_reach: float = 0.7  # a seat faces the table that is so near
    widest_leg: float = 0.3  # what is so slim and under furniture is no thing of its own
    base_depth: float = 0.25  # what ends so far below its top is its base, if it has its name or is as wide as a seat
    farthest: float = 12.0  # what is both further and longer is the backdrop, such as the sky or a hill
    under: float = 0.12  # what is loose and so far below furniture's top is its legs
    margin: float = 0.075  # about a thing, in which loose superpoints join it
    least_touch: float = 0.4  # of a loose superpoint's links go to the thing that it joins
