"""The share of lists with each flag."""

from functools import partial

from recstress.analyze.frames import Records
from recstress.analyze.measure import NO_LIST, Measure, Unknown
from recstress.analyze.tally import Share, Tally
from recstress.taxonomy import FLAGS


def _read(flag: str, records: Records) -> Tally | Unknown:
    usable = records.requests["usable"].to_numpy()
    return Share(records.blocks[usable], records.requests[flag][usable]) if usable.any() else NO_LIST


MEASURES = [
    Measure(flag, flag, "share", partial(_read, flag), gate=f"flags.{flag}", compared=False, always_shown=False)
    for flag in FLAGS
]
