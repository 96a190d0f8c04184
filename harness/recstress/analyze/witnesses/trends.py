"""What the load's own traffic made popular for a while, which a healthy target may follow.

Outside the load a target hears only of the witnesses' views, both before it and when they are asked again. So the calm
group's two answers are alike, and do not bound how far a trend in the traffic moves a list.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import special

from recstress.analyze.lists.reference import Items, Marks
from recstress.analyze.witnesses.chance import chance_of_counts
from recstress.analyze.witnesses.signs import CUT, REPEATS, SHORT, Signs, like_a_neighbour
from recstress.analyze.witnesses.testimony import Testimony, Witness, asked_again, first_lists
from recstress.analyze.witnesses.traffic import LARGE_CROWD, Traffic

_CHANCE_OF_FOLLOWING = 0.2  # lenient, since a slight following is hard to see in calm and is strong under load
_CHANCE_OF_A_TREND = 0.0001  # at any one moment
_ALIKE, _NEARLY_EQUAL = 0.5, 0.7  # of overlap
_TRENDING = 1.5  # times an item's share of the witnesses' views


def note_trends(testimony: Testimony, traffic: Traffic) -> None:
    """Gives each loaded witness the `trend` of its moment, if the target follows what others view in calm too."""
    if not testimony.told or not _follows_views(testimony):
        return
    usual = Counter(each.current_item for each in [*testimony.calm, *testimony.loaded])
    positions = traffic.witness_positions.tolist()
    recent = [Counter(traffic.viewed_up_to(position, usual.total())) for position in positions]
    if not any(_differ(views, usual) for views in recent):
        return
    for witness, views, shared in zip(testimony.loaded, recent, _shared_unusually(testimony, traffic), strict=True):
        witness.shared_unusually = bool(shared)
        if views:
            scale = usual.total() / views.total()
            witness.trend = {item for item, count in views.items() if scale * count > _TRENDING * usual[item]}


def _differ(views: Counter[int], usual: Counter[int]) -> bool:
    """By Pearson's test. It needs two samples of about one size, and an item with one view tells it nothing."""
    repeated = {item: count for item, count in (views + usual).items() if count > 1}
    if views.total() < usual.total() / 2 or not repeated:
        return False
    scale = usual.total() / views.total()
    statistic = sum((scale * views[item] - usual[item]) ** 2 / (scale * count) for item, count in repeated.items())
    return bool(special.chdtrc(len(repeated), statistic) < _CHANCE_OF_A_TREND)


def _shared_unusually(testimony: Testimony, traffic: Traffic) -> Marks:
    """A list that another user got too is a fallback or a mix-up, trending or not, unless that is usual in calm."""
    twins = traffic.has_a_twin()[traffic.witness_positions]
    # Lists that only lean to a trend are much alike in calm, but none of them goes to a crowd.
    crowded = traffic.matches(testimony.loaded, first_lists(testimony.loaded)).crowd_sizes > LARGE_CROWD
    unusual = np.zeros(len(twins), bool)
    for shared, overlap in ((twins, _ALIKE), (crowded, _NEARLY_EQUAL)):
        in_calm = like_a_neighbour(testimony.calm, first_lists(testimony.calm), above=overlap).mean()
        if in_calm < min(shared.mean(), 0.5):
            unusual |= shared
    return unusual


def _follows_views(testimony: Testimony) -> bool:
    """Whether what the calm group viewed rose in its lists more often than what the loaded group had yet to view."""
    risen: set[int] = set()
    for each in asked_again(testimony.calm):
        risen |= _risen(each.first, each.later) - {each.current_item}
    of_calm = {each.current_item for each in testimony.calm}
    of_loaded = {each.current_item for each in testimony.loaded}
    told = of_calm - of_loaded
    untold = of_loaded - of_calm
    chance = chance_of_counts(len(told & risen), len(told), len(untold & risen), len(untold))
    return chance < _CHANCE_OF_FOLLOWING


def _risen(items: Items, reference: Items) -> set[int]:
    """Those that stand higher than in the reference, or are not in it."""
    return {item for place, item in enumerate(items) if item not in reference[: place + 1]}


def but_for_trends(signs: Signs, witnesses: Sequence[Witness], lists: Sequence[Items]) -> Signs:
    """`lists` has one for each witness. One that follows its trend shows only the signs that no trend can cause."""
    follows = np.array(list(map(_follows_its_trend, witnesses, lists)), bool)
    return {name: marks if name in (SHORT, CUT, REPEATS) else marks & ~follows for name, marks in signs.items()}


def _follows_its_trend(witness: Witness, items: Items) -> bool:
    """Whether half or more of what sets this list apart from the witness's later answer was trending."""
    risen = _risen(items, witness.later)
    return not witness.shared_unusually and len(risen & witness.trend) >= max(len(risen) / 2, 1)
