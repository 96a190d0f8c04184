"""What is known of each request beyond its outcome: its user, item and call, and the length of the user's history."""

from itertools import chain

import numpy as np
import pandas as pd

from recstress.analyze.lists.keys import keys_of
from recstress.analyze.lists.view_history import history_of, log_time, views_of
from recstress.analyze.loading.frames import Records
from recstress.records.folder import requests_to

NOBODY = "(anonymous)"
NO_ITEM = "(no item)"
_LONG_AGO_MS = -(2**62)  # for a view with no time


def traits(records: Records, history: bool = True) -> pd.DataFrame:
    """A row for each request. None of them may be a bundle. The `history` takes a pass over all views."""
    columns = ["user", "anonymous", "item", "no_item", "call"]
    table = records.source.table(columns, requests_to(records.target)).take(records.requests["row"].to_numpy())
    frame: pd.DataFrame = table.to_pandas(strings_to_categorical=True).set_axis(records.requests.index)
    frame["user"] = _with_a_word(frame["user"], NOBODY, where=frame["anonymous"])
    frame["item"] = _with_a_word(frame["item"], NO_ITEM, where=frame["no_item"])
    if history:
        frame["history"] = np.where(frame["anonymous"], 0, _earlier_views(records, keys_of(table["user"])))
    return frame.drop(columns=["anonymous", "no_item"])


def _with_a_word(ids: pd.Series, word: str, where: pd.Series) -> pd.Series:
    with_room_for_it: pd.Series = ids.cat.set_categories(ids.cat.categories.union([word]))
    return with_room_for_it.mask(where, word)


def _earlier_views(records: Records, users: np.ndarray) -> np.ndarray:
    """For each request, how many views its user had made before it.

    The requests are put in order of user and then of time. Each view is counted at the first request after it in that
    order. The running sum is then a user's earlier views, and all those of the users before.
    """
    folder = records.source
    user_numbers, distinct_users = pd.factorize(users)
    known_users = pd.Index(distinct_users)
    asked_ms = log_time(folder, records.requests["time_ms"].to_numpy())
    distinct_times, time_ranks = np.unique(asked_ms, return_inverse=True)
    per_user = len(distinct_times) + 1
    sort_keys = user_numbers * per_user + time_ranks
    order = np.argsort(sort_keys)

    views_at = np.zeros(len(users) + 1, np.int64)
    views_by_user = np.zeros(len(known_users), np.int64)
    for batch in chain(history_of(folder), views_of(folder, records.target, requests_are_views=True)):
        viewers = known_users.get_indexer(pd.Index(keys_of(batch["user"])))
        viewed_ms = batch["time_ms"].fill_null(_LONG_AGO_MS).to_numpy()[viewers >= 0]
        viewers = viewers[viewers >= 0]
        just_after = viewers * per_user + np.searchsorted(distinct_times, viewed_ms, side="right")
        np.add.at(views_at, np.searchsorted(sort_keys, just_after, sorter=order), 1)
        np.add.at(views_by_user, viewers, 1)

    running_sum = np.empty(len(users), np.int64)
    running_sum[order] = np.cumsum(views_at)[:-1]
    of_users_before = np.cumsum(views_by_user) - views_by_user
    return np.asarray(running_sum - of_users_before[user_numbers])
