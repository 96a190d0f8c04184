"""What each fault was set to do, beside what became of the requests that it hit."""

import numpy as np
import pandas as pd

from recstress.analyze import Figures
from recstress.analyze.profile import profile
from recstress.plan.routing import Routing
from recstress.scenario.model import Scenario


def under_faults(requests: pd.DataFrame, scenario: Scenario, target: str) -> Figures:
    """A request under two faults counts for both."""
    effects, found = Routing(scenario).effects, {}
    for number, fault in enumerate(scenario.faults):
        if fault.hits(target):
            bits = sum(1 << bit for bit, effect in enumerate(effects) if effect.number == number)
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
