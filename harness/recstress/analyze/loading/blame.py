"""Who caused a failure: an injected fault, the harness, or else the target."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recstress.analyze.cost.simulated_clicks import kept
from recstress.records.folder import RunFolder
from recstress.records.manifest import FaultBit
from recstress.scenario.model import Scenario
from recstress.taxonomy import UNANSWERED


def mask_of(bits: list[FaultBit], fault: str) -> int:
    return sum(1 << place for place, bit in enumerate(bits) if bit.fault == fault)


def caused_by(bits: list[FaultBit], mask: int, deadline_ms: float) -> list[tuple[Sequence[str], int]]:
    """The reasons with which these faults fail a message whatever the target does, once so many bytes have come."""
    met = [bit for place, bit in enumerate(bits) if mask >> place & 1 and not bit.on_link]
    too_slow = sum(bit.least_ms for bit in met) >= deadline_ms
    return [(bit.reasons, bit.after_bytes) for bit in met] + [(UNANSWERED, 0)] * too_slow


def _deadline_ms(records: pd.DataFrame, scenario: Scenario) -> pd.Series | float:
    """The column is read only where calls may differ in it."""
    return records.get("deadline_ms", scenario.deadline * 1000)


def injected(records: pd.DataFrame, folder: RunFolder) -> NDArray[np.bool_]:
    """For each record, whether a fault doomed it."""
    found = np.zeros(len(records), bool)
    suspects = np.flatnonzero((records["effects"] != 0) & (records["reason"] != "ok"))
    reasons = records["reason"].iloc[suspects]
    masks = records["effects"].to_numpy()[suspects]
    received = records["received"].iloc[suspects].fillna(0).to_numpy()  # older folders do not have it
    deadlines = np.broadcast_to(_deadline_ms(records, folder.scenario), len(records))[suspects]
    for mask, deadline_ms in product(np.unique(masks).tolist(), np.unique(deadlines).tolist()):
        met = (masks == mask) & (deadlines == deadline_ms)
        for caused, after_bytes in caused_by(folder.manifest.fault_bits, mask, deadline_ms):
            found[suspects[met]] |= reasons[met].isin(caused).to_numpy() & (received[met] >= after_bytes)
    return found


def with_blame(records: pd.DataFrame, folder: RunFolder) -> pd.DataFrame:
    records.insert(list(records).index("effects") + 1, "injected", injected(records, folder))
    return records


def judged(records: pd.DataFrame) -> pd.DataFrame:
    """Without the messages that a fault doomed whatever the target did."""
    return records[~records["injected"]] if records["injected"].any() else records


def with_outlook(records: pd.DataFrame, scenario: Scenario) -> pd.DataFrame:
    """Adds what `best_case` needs, and the share of a click that each wait leaves, as `kept`."""
    latency = (records["latency_ms"] - records["lag_ms"]).where(~records["disturbed"], 0)
    could_be_good = records["usable"] | (records["reason"] != "late")
    in_time = (records["code"] == 408) & (latency <= _deadline_ms(records, scenario)) & could_be_good
    excused = (records["disturbed"] | in_time) & ~records["injected"]
    found, good = records.assign(best_ms=latency, excused=excused), records["code"] == 0
    if "appeal" not in records:
        return found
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
