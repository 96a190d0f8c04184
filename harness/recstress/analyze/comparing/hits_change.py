"""How the hits of one run differ from those of another, counting only the lists that came in time."""

import numpy as np

from recstress.analyze.loading.frames import Records
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.statistics.tally import WEIGHTS, Ratio
from recstress.analyze.witnesses.cost import FEWEST_HITS
from recstress.records.folder import RunFolder
from recstress.records.parts import parts_of


def hits_in_time(folder: RunFolder, target: str) -> Ratio | None:
    """For each request, over all calls that give a list."""
    calls: list[RunFolder] = [part for part in parts_of(folder, target).values() if part.call]
    blocks, hits = [], []
    for call in calls or [folder]:
        records = Records.of(call, target).scored
        if records.score and len(records.requests):
            blocks.append(records.blocks)
            hits.append(records.requests["credited_in_time"].to_numpy())
    return Ratio(np.concatenate(blocks), np.concatenate(hits), most=np.inf) if blocks else None


def hits_change(first: Ratio | None, other: Ratio | None, paired: bool) -> tuple[float | None, Interval]:
    """As a share of the first's. `paired` says that both were sent the same requests."""
    if not first or not other or first.total < FEWEST_HITS:
        return None, None
    before, after = first.resampled(WEIGHTS[0]), other.resampled(WEIGHTS[0 if paired else 1])
    change = other.value / first.value - 1
    low, high = np.nanquantile(after[before > 0] / before[before > 0] - 1, [0.025, 0.975]).tolist()
    return change, [min(low, change), max(high, change)]
