"""`inspect` and `init` on recorded requests."""

import gzip
import json
import re
import string
from itertools import product
from pathlib import Path

import pytest

from recstress.scenario.read import read_scenario
from support.commands import cli
from support.recorded import planned, write_requests

SLUGS = ["".join(letters) + "-lamp" for letters in product(string.ascii_lowercase[:6], repeat=2)]
REQUESTS = [
    *(("GET", f"/v1/users/{name}/recs?n=6&token=theirs-token") for name in ("ann", "bob", "17", "a@b.example")),
    *(("GET", f"/p/{slug}") for slug in SLUGS),
    *[("POST", "/similar", '{"context": {"product_id": 3}, "user": {"id": "ann"}}')] * 3,
    *[("POST", "/views", '{"user": "ann", "item": 3}')] * 2,
    ("POST", "/checkout", '{"user": "ann"}'),
    ("POST", "/recs/feedback", "user=ann"),
    ("GET", "/cart/add/item/3"),
    ("GET", "/logout"),
    ("GET", "/reset/5ecre7-0f-a-l1nk"),
    ("DELETE", "/v1/users/ann/recs"),
]
SAFE = {
    "GET /p/{item}": 36,
    "GET /v1/users/{user}/recs?n={limit}": 4,
    'POST /similar {"context": {"product_id": "{item}"}, "user": {"id": "{user}"}}': 3,
}


def test_inspect_lists_the_routes_with_their_counts_and_no_secret():
    file = write_requests(REQUESTS)
    found = json.loads(cli("inspect", file, "--json").stdout)
    counts = {route["match"]: route["requests"] for route in found["routes"]}
    assert counts.items() >= (SAFE | {'POST /checkout {"user": "{user}"}': 1, "GET /reset/*": 1}).items()
    assert found["requests"] == sum(counts.values()) == len(REQUESTS)
    shown = cli("inspect", file).stdout
    assert "GET /v1/users/{user}/recs?n={limit}" in shown and "theirs-token" not in shown and "5ecre7" not in shown


@pytest.mark.parametrize("format", ["json_lines", "har"])
def test_init_matches_only_what_reads_and_leaves_the_rest_to_the_user(format):
    file = write_requests(REQUESTS, format)
    assert "Its calls match 43 of the 51 requests" in cli("init", "--from", file).stdout
    text = Path("scenario.toml").read_text()
    assert "shop.example" not in text and "theirs-" not in text

    def sent():
        settings = read_scenario("scenario.toml").settings()
        return planned(file, settings["targets"][0]).sent

    assert [each.url for each in sent()] == [url.removesuffix("&token=theirs-token") for _, url, *_ in REQUESTS[:43]]
    Path("scenario.toml").write_text(re.sub(r"(?m)^# (?=\[|match|items)", "", text))
    assert len(sent()) == len(REQUESTS)
    assert read_scenario("scenario.toml").targets[0].impression.match.startswith("POST /views")


def test_a_har_file_may_be_compressed_or_start_with_a_byte_order_mark():
    text = Path(write_requests(REQUESTS, "har")).read_text()
    Path("a.har.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert json.loads(cli("inspect", "a.har.gz", "--json").stdout)["requests"] == len(REQUESTS)
    Path("cut.har").write_text(text[:-50])
    assert "cut.har is no whole HAR file" in cli("inspect", "cut.har", status=2).stderr


def test_a_log_of_events_that_also_has_urls_stays_one():
    Path("views.csv").write_text("time,user,item,method,url\n2026-03-14 10:00:00,ann,3,GET,/p/3\n")
    assert json.loads(cli("inspect", "views.csv", "--json").stdout)["events"] == 1
