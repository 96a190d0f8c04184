"""Who caused a failure: an injected fault, the harness, or else the target."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recstress.analyze.cost.simulated_clicks import kept
from recstress.records.folder import RunFolder
from recstress.records.manifest import FaultBit
from recstress.scenario.model import Scenario
from recstress.taxonomy import UNANSWERED


class _Doom(NamedTuple):
    """How a fault fails a message, whatever the target does."""

    reasons: Sequence[str]
    after_bytes: int = 0  # only once so many have come


def mask_of(bits: list[FaultBit], fault: str) -> int:
    return sum(1 << place for place, bit in enumerate(bits) if bit.fault == fault)


def _dooms(bits: list[FaultBit], effects: int, deadline_ms: float) -> list[_Doom]:
    met = [bit for place, bit in enumerate(bits) if (effects >> place) & 1 and not bit.on_link]
    dooms = [_Doom(bit.reasons, bit.after_bytes) for bit in met]
    if sum(bit.least_ms for bit in met) >= deadline_ms:
        dooms.append(_Doom(UNANSWERED))
    return dooms


def _deadline_ms(records: pd.DataFrame, scenario: Scenario) -> pd.Series | float:
    """The column is read only where calls may differ in it."""
    return records.get("deadline_ms", scenario.deadline * 1000)


def injected(records: pd.DataFrame, folder: RunFolder) -> NDArray[np.bool_]:
    """For each record, whether a fault doomed it."""
    found = np.zeros(len(records), bool)
    suspects = np.flatnonzero((records["effects"] != 0) & (records["reason"] != "ok"))
    reasons = records["reason"].iloc[suspects]
    effects = records["effects"].to_numpy()[suspects]
    received = records["received"].iloc[suspects].to_numpy()
    deadlines = np.broadcast_to(_deadline_ms(records, folder.scenario), len(records))[suspects]
    for mask, deadline_ms in product(np.unique(effects).tolist(), np.unique(deadlines).tolist()):
        met = (effects == mask) & (deadlines == deadline_ms)
        for doom in _dooms(folder.manifest.fault_bits, mask, deadline_ms):
            doomed = reasons[met].isin(doom.reasons).to_numpy()
            if doom.after_bytes:
                doomed = doomed & (received[met] >= doom.after_bytes)
            found[suspects[met]] |= doomed
    return found


def with_blame(records: pd.DataFrame, folder: RunFolder) -> pd.DataFrame:
    records.insert(list(records).index("effects") + 1, "injected", injected(records, folder))
    return records


def judged(records: pd.DataFrame) -> pd.DataFrame:
    """Without the messages that a fault doomed whatever the target did."""
    return records[~records["injected"]] if records["injected"].any() else records


def with_best_case(records: pd.DataFrame, scenario: Scenario) -> pd.DataFrame:
    """Adds what `best_case` needs, and the share of a click that each wait leaves, as `kept`."""
    latency = (records["latency_ms"] - records["lag_ms"]).where(~records["disturbed"], 0)
    could_be_good = records["usable"] | (records["reason"] != "late")
    in_time = (records["code"] == 408) & (latency <= _deadline_ms(records, scenario)) & could_be_good
    excused = (records["disturbed"] | in_time) & ~records["injected"]
    found = records.assign(best_ms=latency, excused=excused)
    if "appeal" not in records:
        return found
    good = records["code"] == 0
    return found.assign(
        kept=kept(good, records["latency_ms"], scenario.clicks),
        best_kept=kept(good | excused, latency, scenario.clicks),
    )


def best_case(records: pd.DataFrame) -> pd.DataFrame:
    """The records as they would be if all that the harness may have caused was indeed its doing."""
    excused = records["excused"]
    best = records.assign(
        latency_ms=records["best_ms"], code=records["code"].where(~excused, 0), usable=records["usable"] | excused
    )
    return best.assign(kept=best["best_kept"]) if "kept" in best else best
