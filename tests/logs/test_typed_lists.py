"""A Parquet list of structs is read without JSON, and gives what its JSON would."""

from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from recstress.logs.tables.formats.json_places import TEXT, Step
from recstress.logs.tables.formats.json_values import entries_of, json_text, reach

_FULL = {"id": 'a"b', "n": 2**60, "price": 1.5, "day": date(2024, 3, 1), "ok": True, "in": {"id": "x"}, "tags": ["t"]}
_LISTS = pa.array([[_FULL], [_FULL, None, dict.fromkeys(_FULL)], None, [], [_FULL | {"id": "é"}]])[1:]
_PATHS = [tuple(Step("key", "", key) for key in path.split(".")) for path in (*_FULL, "in.id", "absent")]


def _read(cells, keeps_empty):
    broken = np.zeros(len(cells), bool)
    lists = reach(cells, [(TEXT,)], broken)[(TEXT,)]
    rows, (entries,) = entries_of([lists], keeps_empty, broken)
    found = reach(entries, _PATHS, np.zeros(len(rows), bool))
    return rows.tolist(), lists.is_null().to_pylist(), [found[path].to_pylist() for path in _PATHS]


@pytest.mark.parametrize("keeps_empty", [False, True])
def test_it_gives_what_its_json_gives(keeps_empty):
    assert pa.types.is_list(reach(_LISTS, [(TEXT,)], np.zeros(len(_LISTS), bool))[(TEXT,)].type)
    assert _read(_LISTS, keeps_empty) == _read(json_text(_LISTS).fill_null(""), keeps_empty)
