"""`[compare]`: how much worse than its baseline a candidate may be."""

from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

from recstress.scenario.units import Seconds, Settings, Share


def _with_its_sign(value: object) -> object:
    """Options count in percent and a scenario's shares from 0 to 1, so a bare number could be either."""
    if not str(value).strip().endswith("%"):
        raise ValueError('write a margin with its sign, as in "0.5%" or "20%"')
    return value


Percent = Annotated[Share, BeforeValidator(_with_its_sign), PlainSerializer(lambda value: f"{100 * value:.15g}%", str)]


class Tolerances(Settings):
    """Each key is also an option of `recstress compare`."""

    error_margin: Percent | None = None
    latency_margin: Seconds | None = None
    ctr_margin: Percent | None = None
    lists_margin: Percent | None = None
    change_margin: Percent | None = None
    least_overlap: Share | None = None

    def given(self) -> dict[str, float]:
        """Those that are set, by their names among the `Margins` of the analysis."""
        found = {
            "error_rate": self.error_margin,
            "latency_ms": None if self.latency_margin is None else self.latency_margin * 1000,
            "ctr_share": self.ctr_margin,
            "lists_share": self.lists_margin,
            "changed_share": self.change_margin,
            "least_overlap": self.least_overlap,
        }
        return {name: value for name, value in found.items() if value is not None}
