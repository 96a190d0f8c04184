"""When the load ended, in a run that did not go its planned length."""

import pyarrow.compute as pc
import pyarrow.dataset as ds

from recstress.analyze.run.summary import Summary
from recstress.records.folder import RunFolder
from recstress.records.manifest import INTERRUPTED


def early_ends(folder: RunFolder, summary: Summary) -> dict[str, float]:
    """By target whose load was cut short, the second at which its last recorded message was due."""
    manifest = folder.manifest
    cut_off = INTERRUPTED in manifest.problems or not manifest.finished
    ends = {}
    for name, target in summary.targets.items():
        if target.recorded < target.planned and (cut_off or name in manifest.stopped_early):
            batches = folder.batches(["due_s"], (ds.field("target") == name) & ds.field("planned"))
            ends[name] = max((pc.max(batch["due_s"]).as_py() or 0.0 for batch in batches), default=0.0)
    return ends
