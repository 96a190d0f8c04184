"""Who caused a failure: an injected fault, the harness, or else the target."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recstress.analyze.clicks import kept
from recstress.records.folder import RunFolder
from recstress.records.manifest import FaultBit
from recstress.scenario.model import Scenario
from recstress.taxonomy import UNANSWERED


def mask_of(bits: list[FaultBit], fault: str) -> int:
    return sum(1 << place for place, bit in enumerate(bits) if bit.fault == fault)


def caused_by(bits: list[FaultBit], mask: int, deadline_ms: float) -> set[str]:
    """The reasons with which these faults, together, fail a message whatever the target does."""
    met = [bit for place, bit in enumerate(bits) if mask >> place & 1 and not bit.on_link]
    too_slow = sum(bit.least_ms for bit in met) >= deadline_ms
    return {reason for bit in met for reason in bit.reasons} | set(UNANSWERED if too_slow else ())


def injected(records: pd.DataFrame, folder: RunFolder) -> NDArray[np.bool_]:
    """For each record, whether a fault doomed it."""
    found = np.zeros(len(records), bool)
    suspects = np.flatnonzero((records["effects"] != 0) & (records["reason"] != "ok"))
    reasons = records["reason"].iloc[suspects]
    masks = records["effects"].to_numpy()[suspects]
    for mask in np.unique(masks).tolist():
        caused = caused_by(folder.manifest.fault_bits, mask, folder.scenario.deadline * 1000)
        found[suspects[masks == mask]] = reasons[masks == mask].isin(caused)
    return found


def with_blame(records: pd.DataFrame, folder: RunFolder) -> pd.DataFrame:
    records.insert(list(records).index("effects") + 1, "injected", injected(records, folder))
    return records


def judged(records: pd.DataFrame) -> pd.DataFrame:
    """Without the messages that a fault doomed whatever the target did."""
    return records[~records["injected"]] if records["injected"].any() else records


def best_case(records: pd.DataFrame, scenario: Scenario) -> pd.DataFrame:
    """The records as they would be if all that the harness may have caused was indeed its doing."""
    latency = (records["latency_ms"] - records["lag_ms"]).where(~records["disturbed"], 0)
    could_be_good = records["usable"] | (records["reason"] != "late")
    in_time = (records["code"] == 408) & (latency <= scenario.deadline * 1000) & could_be_good
    excused = (records["disturbed"] | in_time) & ~records["injected"]
    best = records.assign(
        latency_ms=latency, code=records["code"].where(~excused, 0), usable=records["usable"] | excused
    )
    return best.assign(kept=kept(best, scenario.clicks)) if "kept" in best else best
