"""How far a target's lists moved from its baseline's, request by request, and for whom they moved most."""

import numpy as np
from msgspec import Struct

from recstress.analyze.comparing.changes import hits_on
from recstress.analyze.comparing.overlap import Floor
from recstress.analyze.comparing.paired_lists import PairedLists
from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.lists.reference import Fractions, Pairs
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.statistics.tally import Ratio

_FEWEST_USERS = 5
_NAMED = 5  # users
_LEAST_PERSONAL = 0.25  # by which a typical user's lists overlap their own baseline's more than anyone's
# Of that margin, what a user has kept whose lists moved all the way, or half as far.
_MOVED_FAR = 0.25
_MOVED_HALFWAY = 0.6
_LEAST_FLOOR = 0.5


class Group(Struct, frozen=True):
    """Users whose lists are no nearer to their baseline's than to anyone's, while other users' lists are near."""

    users: int
    share: float  # of all known users
    overlap: float
    others_overlap: float
    pattern: str | None  # what they have in common, such as "users with platform = tv"
    examples: list[str]
    hits: list[int] | None  # on their requests: the baseline's, and the target's


class Movement(Struct, frozen=True):
    pairs: int
    overlap: float  # the mean share of a list that is in the baseline's list for the same request
    interval: Interval
    identical: float  # the share of lists with the same items, in any order
    by_rank: float  # the overlap, weighted by rank
    by_rank_interval: Interval
    floor: float | None
    floor_source: str | None
    group: Group | None

    @property
    def baseline_is_erratic(self) -> bool:
        """Whether it agrees with itself so seldom that allowing for that would excuse anything."""
        return self.floor is not None and self.floor < _LEAST_FLOOR

    @property
    def kept(self) -> float:
        """The overlap by rank, as a share of what the baseline has with itself."""
        if self.floor is None or self.baseline_is_erratic:
            return self.by_rank
        return min(self.by_rank / self.floor, 1)


def movement(paired: PairedLists, floor: Floor | None) -> Movement:
    requests = paired.requests
    overlaps = paired.pairs.overlap()
    overlap = Ratio(paired.stretches, overlaps)
    by_rank = Ratio(paired.sample.stretches, paired.sample.overlaps_by_rank)
    known = (requests["user"] != NO_KEY).to_numpy()
    return Movement(
        pairs=len(requests),
        overlap=overlap.value,
        interval=overlap.interval,
        identical=float((requests["signature"] == requests["signature_before"]).mean()),
        by_rank=by_rank.value,
        by_rank_interval=by_rank.interval,
        floor=floor.overlap if floor else None,
        floor_source=floor.source if floor else None,
        group=_group(paired.where(known), overlaps[known]) if known.any() else None,
    )


def _unrelated(paired: PairedLists) -> float:
    """The overlap of a list with the baseline's list for any other request."""
    others = paired.baseline.evidence.lists.packed(np.random.default_rng(0).permutation(paired.rows_before))
    return float(Pairs(paired.pairs.lists, others).overlap().mean())


def _group(paired: PairedLists, overlaps: Fractions) -> Group | None:
    _, firsts, user_of = np.unique(paired.requests["user"], return_index=True, return_inverse=True)
    by_user = np.bincount(user_of, overlaps) / np.bincount(user_of)
    unrelated = _unrelated(paired)
    margin = np.median(by_user) - unrelated
    if margin < _LEAST_PERSONAL:
        return None
    kept = (by_user - unrelated) / margin
    moved_far = kept < _MOVED_FAR
    if moved_far.sum() < _FEWEST_USERS:
        return None
    pattern = paired.pattern(moved_far[user_of])
    # A retrain moves some users far too, but then it moves more of them half as far.
    moved_halfway = ~moved_far & (kept < _MOVED_HALFWAY)
    members = pattern.members[firsts] if pattern else moved_far
    if moved_far[members].mean() < 0.5 or members.all():
        pattern, members = None, moved_far
    if not pattern and moved_far.sum() < 2 * moved_halfway.sum():
        return None
    named = np.sort(firsts[members & moved_far])[:_NAMED].tolist()
    return Group(
        users=int(members.sum()),
        share=float(members.mean()),
        overlap=float(by_user[members].mean()),
        others_overlap=float(by_user[~members].mean()),
        pattern=pattern.words if pattern else None,
        examples=paired.as_recorded(["user"])["user"].take(named).to_pylist(),
        hits=hits_on(paired.requests[members[user_of]]),
    )
