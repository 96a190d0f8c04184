"""What is known of each request beyond its outcome: its user, item and call, and the length of the user's history."""

from itertools import chain

import numpy as np
import pandas as pd

from recstress.analyze.lists.keys import keys_of
from recstress.analyze.lists.viewed import history_of, log_time, views_of
from recstress.analyze.loading.frames import Records
from recstress.records.folder import requests_to

NOBODY, NO_ITEM = "(anonymous)", "(no item)"


def traits(records: Records, history: bool = True) -> pd.DataFrame:
    """A row for each request. None of them may be a cell. The `history` takes a pass over all views."""
    columns = ["user", "anonymous", "item", "no_item", "call"]
    found = records.source.table(columns, requests_to(records.target)).take(records.requests["row"].to_numpy())
    frame = found.to_pandas(strings_to_categorical=True).set_axis(records.requests.index)
    for column, absent, word in (("user", "anonymous", NOBODY), ("item", "no_item", NO_ITEM)):
        frame[column] = (
            frame[column].cat.set_categories(frame[column].cat.categories.union([word])).mask(frame[absent], word)
        )
    if history:
        frame["history"] = np.where(frame["anonymous"], 0, _earlier_views(records, keys_of(found["user"])))
    return pd.DataFrame(frame.drop(columns=["anonymous", "no_item"]))


def _earlier_views(records: Records, users: np.ndarray) -> np.ndarray:
    folder, (codes, distinct) = records.source, pd.factorize(users)
    asked_ms, wanted = log_time(folder, records.requests["time_ms"].to_numpy()), pd.Index(distinct)
    # One number sorts by user and then by time, so that a view finds the first of its user's requests after it.
    moments, ranks = np.unique(asked_ms, return_inverse=True)
    order = np.argsort(places := codes * (len(moments) + 1) + ranks)
    before, of_user = np.zeros(len(users) + 1, np.int64), np.zeros(len(wanted), np.int64)
    for batch in chain(history_of(folder), views_of(folder, records.target, pages_sent=True)):
        viewer = wanted.get_indexer(pd.Index(keys_of(batch["user"])))
        viewed_ms, viewer = batch["time_ms"].fill_null(-(2**62)).to_numpy()[viewer >= 0], viewer[viewer >= 0]
        later = viewer * (len(moments) + 1) + np.searchsorted(moments, viewed_ms, side="right")
        np.add.at(before, np.searchsorted(places, later, sorter=order), 1)
        np.add.at(of_user, viewer, 1)
    found = np.empty(len(users), np.int64)
    found[order] = np.cumsum(before)[:-1]
    return np.asarray(found - (np.cumsum(of_user) - of_user)[codes])
