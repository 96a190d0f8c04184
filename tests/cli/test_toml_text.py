"""The TOML that `init` writes."""

import json
import tomllib

from recstress.cli.toml_text import toml_lines


def test_nested_tables_stay_on_one_line_and_in_order():
    body = {"filter": {"must": [{"match": {}, "key": "a b"}]}, "top k": 5}
    assert toml_lines({"json": body, "items": "id"}) == (
        'json = { filter = { must = [{ match = {}, key = "a b" }] }, "top k" = 5 }\nitems = "id"\n'
    )


def test_odd_texts_and_a_wide_table_are_read_back():
    settings = {"odd": {"": "\x00\x1b\x7f\n\"'\\é", "a.b": [True, 1e300]}, "wide": {f"k{n}": n for n in range(5000)}}
    assert json.dumps(tomllib.loads(toml_lines(settings))) == json.dumps(settings)
