"""One degraded list, which a reader can look up in the target's own logs."""

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
from msgspec import Struct

from recstress.analyze.lists.reference import Pairs
from recstress.analyze.witnesses.kinds_of_harm import Diagnosis, Kind
from recstress.analyze.witnesses.testimony import Testimony, Witness, asked_again, first_lists
from recstress.analyze.witnesses.traffic import Traffic
from recstress.records.folder import RunFolder, requests_to

_SHOWN = 12  # items


class Request(Struct, frozen=True):
    user: str | None
    due_s: float
    request_id: str | None
    items: list[str]


class Example(Struct, frozen=True):
    due_s: float
    under_load: list[str]
    in_calm: list[str] | None  # None if it still got the same
    user: str | None
    request_id: str | None
    same_list: Request | None  # in a mix-up, the request of another user that got this list


def example_of(
    diagnosis: Diagnosis, testimony: Testimony, traffic: Traffic, listed: pd.DataFrame, folder: RunFolder
) -> Example:
    """Of the commonest kind, neither the mildest nor the worst. `listed` holds the requests of the traffic."""
    kind, of_that_kind = next(iter(diagnosis.kinds.items()))
    candidates = [each for each in asked_again(of_that_kind) if each.later != each.first] or of_that_kind
    strangers = _nearest_strangers(candidates, traffic, listed) if kind is Kind.MIXED_UP else {}
    candidates = [each for each in candidates if each.seq in strangers] or candidates
    overlaps = Pairs(first_lists(candidates), [each.later or each.first for each in candidates]).overlap()
    witness = candidates[np.argsort(overlaps, kind="stable")[len(candidates) // 2]]

    target = testimony.target.name
    request = _request(folder, target, witness.seq)
    later = [testimony.names[key] for key in witness.later][:_SHOWN]
    return Example(
        due_s=request.due_s,
        under_load=request.items,
        in_calm=later if later and witness.later != witness.first else None,
        user=request.user,
        request_id=request.request_id,
        same_list=_request(folder, target, strangers[witness.seq]) if witness.seq in strangers else None,
    )


def _nearest_strangers(witnesses: list[Witness], traffic: Traffic, listed: pd.DataFrame) -> dict[int, int]:
    """By the `seq` of a witness, that of the nearest request in which another user got the same list."""
    found = traffic.matches(witnesses, first_lists(witnesses)).strangers
    own_positions = listed.index.get_indexer(pd.Index([each.place for each in witnesses]))
    found = found.assign(distance=np.abs(found["position"] - own_positions[found["number"]]))
    nearest = found.sort_values("distance", kind="stable").drop_duplicates("number")
    seqs = listed["seq"].to_numpy()[nearest["position"]].tolist()
    return {witnesses[number].seq: seq for number, seq in zip(nearest["number"], seqs, strict=True)}


def _request(folder: RunFolder, target: str, seq: int) -> Request:
    wanted = requests_to(target) & ds.field("usable") & (ds.field("seq") == seq)
    row, *_ = folder.table(["user", "anonymous", "due_s", "request_id", "items"], wanted).to_pylist()
    user = None if row["anonymous"] else row["user"]
    return Request(user, row["due_s"], row["request_id"], row["items"][:_SHOWN])
