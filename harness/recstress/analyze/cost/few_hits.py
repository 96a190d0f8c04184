"""Why a run has too few hits to price anything, and what would give it more."""

import numpy as np
import pandas as pd

from recstress.analyze.cost.hit_matching import Score
from recstress.analyze.lists.keys import NO_KEY, keys_of
from recstress.analyze.lists.view_history import log_time
from recstress.analyze.loading.frames import Records
from recstress.analyze.witnesses.cost import FEWEST_HITS
from recstress.records.folder import VIEWS
from recstress.records.item_views import read_views

_MOST_REQUESTS = 2000  # whose next view is looked up
_WINDOW_MISSES = 0.5  # of the next views, for it to be named as the cause


def remedy_for_few_hits(records: Records, score: Score) -> str | None:
    """In whole sentences. None if there are enough hits, or if a cause is known already."""
    if score.all.hits >= FEWEST_HITS or records.evidence.leftover:
        return None
    waits_s = _waits_s(records)
    window_s = score.window_s
    too_late = float((waits_s > window_s).mean()) if len(waits_s) else 0
    if too_late > _WINDOW_MISSES:
        return (
            f"To get more hits, raise `window` under [offline]. Only a view within {window_s:,.0f} s counts, and "
            f"{np.floor(100 * too_late):.0f}% of the users' next views came later."
        )
    return (
        "To get more hits, lengthen the run. Also check that the log has your service's item ids, and that it is "
        "later than the data on which the model was trained."
    )


def _waits_s(records: Records) -> pd.Series:
    """From a request until its user's next view in the log, for those that have one."""
    folder = records.folder
    requests = records.scored.requests.head(_MOST_REQUESTS)
    users = records.evidence.lists.users[requests["row"].to_numpy()]
    asked = pd.DataFrame({"user": users, "time_ms": log_time(folder, requests["time_ms"].to_numpy(np.int64))})
    asked = asked[users != NO_KEY].sort_values("time_ms")
    theirs = [pd.DataFrame({"user": users[:0], "viewed_ms": np.zeros(0, np.int64)})]
    for batch in read_views(folder.path / VIEWS):
        views = pd.DataFrame({"user": keys_of(batch["user"]), "viewed_ms": batch["time_ms"].to_numpy()})
        theirs.append(views[views["user"].isin(asked["user"])])
    pairs = pd.merge_asof(
        asked,
        pd.concat(theirs),
        left_on="time_ms",
        right_on="viewed_ms",
        by="user",
        direction="forward",
        allow_exact_matches=False,
    )
    return (pairs["viewed_ms"] - pairs["time_ms"]).dropna() / 1000
