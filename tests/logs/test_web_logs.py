"""The logs of web servers, in which a path names the item."""

import pyarrow as pa
import pytest

from recstress import Refusal
from recstress.taxonomy import IMPRESSION
from support.logs import MS, TWO, S, advised, events, lines, parquet, read


def access(path, status=200, client="192.0.2.1", second=9):
    return f'{client} - - [31/Mar/2024:16:05:{second:02} +0200] "GET {path} HTTP/1.1" {status} 5 "-" "a \\"b\\""\n'


def test_an_access_log_counts_what_it_leaves_out():
    requests = [access("/p/caf%C3%A9?token=secret"), access("/app.css"), access("/p/9", 404), access("/p/5/reviews")]
    found = read("".join(requests) + "cut off ?token=secret\n" + access("/p/6", client="::1"), item="/p/{item}")
    assert found.events == [(MS, IMPRESSION, 1, "192.0.2.1", "café"), (MS, IMPRESSION, 1, "::1", 6)]
    assert found.notes == [
        "Damaged lines left out: 1. export, line 5: not a line of an access log",
        "Rows left out for a path other than /p/{item}: 2.",
        "Rows left out for a status of 400 or more: 1.",
    ]


def test_an_access_log_is_offered_its_pattern():
    with pytest.raises(Refusal, match=r"--column 'item=/shop/\{item\}'"):
        events("".join(map(access, ["/", "/a.js", "/b.js", "/c.js", "/shop/1", "/shop/2?x=1", "/shop/3"])))


def test_the_item_may_stand_inside_a_path_and_a_host_before_the_client():
    content = "".join(f"shop.example {access(f'/p/{item}/reviews')}" for item in (5, 6))
    with pytest.raises(Refusal) as refusal:
        events(content)
    assert [event[3:] for event in events(content, **advised(refusal.value))] == [("192.0.2.1", 5), ("192.0.2.1", 6)]


def test_ids_in_the_path():
    content = access("/u/7/see?x=1&id=5") + access("/u/8/see?id=6&x=1", second=10)
    assert events(content, item="/u/{user}/*?id={item}") == TWO


def test_one_visit_is_one_view():
    before = [access("/p/5", 301), access("/p/5/").replace("GET", "OPTIONS"), access("/p/5/").replace("GET", "HEAD")]
    found = read("".join(before) + access("/p/5/") + access("/p/6", 304) + access("/p/7", 302), item="/p/{item}")
    assert [event[4] for event in found.events] == [5, 6, 7]
    assert found.notes == ["Rows left out as permanent redirects: 1.", "Rows left out as HEAD or OPTIONS requests: 2."]


def test_behind_a_proxy_the_forwarded_address_is_the_user():
    ends = [' "203.0.113.7"', ' "2001:db8::1, 10.0.0.2"', ' "-"', ' "shop.example:443"', ""]
    content = "".join(f"{access('/p/5').rstrip()}{end}\n" for end in ends) + "cut off\n"
    assert [event[3] for event in events(content, item="/p/{item}")] == [
        "203.0.113.7",
        "2001:db8::1",
        *["192.0.2.1"] * 3,
    ]


REQUESTS = [(9, 7, "/p/5", 200), (9, 7, "/p/4", 404), (10, 8, "/p/6", 200)]
W3C = "#Version: 1.0\n#Date: 2024-03-31 14:00:00\n#Fields: date time c-ip cs-uri-stem sc-status\n"


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"{W3C}2024-03-31 14:05:{s:02} {u} {p} {code}\n" for s, u, p, code in REQUESTS),
        W3C + "".join(f"2024-03-31\t14:05:{s:02}\t{u}\t{p}\t{code}\n" for s, u, p, code in REQUESTS),
        lines(*({"ts": S - 9 + s, "request": {"client_ip": u, "uri": p}, "status": c} for s, u, p, c in REQUESTS)),
        lines(
            *({"ts": S - 9 + s, "remote_addr": u, "request": f"GET {p} HTTP/2", "status": c} for s, u, p, c in REQUESTS)
        ),
    ],
    ids=["IIS", "CloudFront", "Caddy", "nginx as JSON"],
)
def test_the_advice_reads_another_server_s_log(content):
    with pytest.raises(Refusal) as refusal:
        events(content)
    found = read(content, **advised(refusal.value))
    assert (found.events, found.notes) == (TWO, ["Rows left out for a status of 400 or more: 1."])


def test_a_status_of_true_or_false_is_no_http_status():
    columns = {"ts": [MS, MS + 1000], "user": [7, 8], "url": ["/p/5", "/p/6"], "status": [True, False]}
    assert events(parquet(**columns), item="/p/{item}") == TWO
    assert events(lines(*pa.table(columns).to_pylist()), item="/p/{item}") == TWO


def test_a_log_whose_fields_change_is_refused():
    row = "2024-03-31 14:05:09 7 /p/5 200\n"
    with pytest.raises(Refusal, match="changes its #Fields"):
        events(W3C + row + W3C.replace("c-ip", "s-ip") + row, user="c-ip", item="/p/{item}")
