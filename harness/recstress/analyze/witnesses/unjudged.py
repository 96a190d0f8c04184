"""Why the witnesses cannot judge a run's lists, and what the user can do about it."""

from recstress.analyze.witnesses.testimony import FEWEST, Testimony
from recstress.records.folder import RunFolder
from recstress.scenario.targets import Target

_ENOUGH_LOADED = 100  # witnesses, for blindness not to be put down to their number
_ENOUGH_CALM = 60
_NEARLY_ALL = 0.9  # of the witnesses have one list, so that more of them would not help

COUNT_FALLBACKS = "if its replies say when they fall back, set `labels` in the scenario to count those"
CHECK_THE_USER = "if a reply names its user, check it with `expect`"


def why_too_few(folder: RunFolder, target: Target, testimony: Testimony) -> str | None:
    """None if there are enough witnesses for the experiment."""
    if not folder.scenario.asks_calmly(target):
        return "no calm requests were sent; run with calm = true at the top of the scenario"
    if not any(each.target == target.name for each in folder.whole.calm_answers):
        if folder.manifest.witnesses:
            return "the run ended before its witnesses were asked again"
        return "the run had too few requests for witnesses; lengthen it"
    if len(testimony.loaded) < FEWEST:
        return "too few witnesses got a list under the load; lengthen the run"
    if len(testimony.calm) < FEWEST:
        return "too few witnesses got a list in calm; check that it serves when idle, or raise calm_budget"
    return None


def why_blind(testimony: Testimony, crowd_share: float, way_round: str = "") -> str:
    """For an experiment that would have missed some planted harm.

    `crowd_share` of the witnesses got one and the same list when they were asked again. `way_round` is the remedy if
    the cause lies in the target's own lists.
    """
    if not testimony.calm_came_first:
        return "with cold_start no witness can visit before the load, and its answers move; run without cold_start"
    if testimony.target.follows_users and not testimony.apart:
        return "its lists follow its users' views, and there were too few users to spare; give a log with more users"
    if crowd_share < _NEARLY_ALL and (len(testimony.loaded) < _ENOUGH_LOADED or len(testimony.calm) < _ENOUGH_CALM):
        return "there were too few witnesses to tell harm from chance; lengthen the run"
    cause = "its lists change so much by themselves that only gross harm would show"
    if crowd_share >= 0.5:
        cause = "its users get much the same list"
    return f"{cause}; {way_round}" if way_round else cause
