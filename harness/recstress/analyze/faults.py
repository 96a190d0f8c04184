"""What each fault was set to do, beside what became of the requests that it hit."""

import numpy as np
import pandas as pd

from recstress.analyze import Figures
from recstress.analyze.blame import mask_of
from recstress.analyze.profile import profile
from recstress.records.folder import RunFolder


def under_faults(requests: pd.DataFrame, folder: RunFolder, target: str) -> Figures:
    """A request under two faults counts for both."""
    scenario, found = folder.scenario, {}
    for fault in scenario.faults:
        if fault.hits(target):
            bits = mask_of(folder.manifest.fault_bits, fault.name)
            hit = requests[(requests["effects"] & bits) != 0]
            windows = np.searchsorted(requests["due_s"], np.reshape(fault.windows(scenario.load.length), (-1, 2)))
            exposed = int(np.diff(windows).sum())
            lost = (
                (hit["worth"] * (1 - hit["kept"])).sum() / requests["worth"].sum()
                if "worth" in hit and len(hit)
                else None
            )
            found[fault.name] = {
                "share": fault.share,
                "observed_share": len(hit) / exposed if exposed else None,
                "share_of_all_clicks_lost": lost and float(lost),
            } | profile(hit)
    return found
