"""Which cookies a session sends, by RFC 6265. The test stands in for the network and the clock."""

import tempfile
import time
from email.utils import formatdate

import pytest

from recstress.drive.cluster.packed_rows import PackedRows
from recstress.drive.sending.credentials import Credentials
from recstress.drive.sending.outcomes import Outcomes
from recstress.drive.sending.pages import Pages
from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.plan.rows import CONTENT
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.scenario.read import check
from recstress.secret import Secrets
from recstress.transport.address import Address
from recstress.transport.flight import Flight

URL, START = "http://shop.test:81", 1_800_000_000


class Session:
    def __init__(self, spool):
        described = {"url": URL, "protocol": "http", "cookies": True, "recommend": {"path": "/", "items": "@"}}
        self.plan = Plan(*gather(check({"targets": [described]}, "test"), spool)[:2], spool)
        target = self.plan.scenario.targets[0]
        self.codec = codec_for(Peer(target, Address.parse(URL, Secrets()), Secrets()))
        self.pages = Pages(self.plan, [0])
        self.outcomes = Outcomes({0: self.codec}, self.pages)
        self.credentials = Credentials({0: target}, {}, self.pages.jars, Secrets())
        self.rows, self.now = next(filter(len, self.plan.chunks([0])))[:1], START

    def _send(self, rows, path, outside):
        (row,) = self.pages.open(self.plan.sendable(rows)[0], 0, outside)
        head, *_ = self.credentials(row, (self.codec.encode(row)[0], path.encode(), None))
        return row, dict(head.headers).get("Cookie")

    def ask(self, path, *set_cookies):
        """The Cookie header that goes with the request, whose reply then sets these."""
        self.rows["content"][0] = self.plan.sendable(self.rows)[0][CONTENT] | {"cookies": []}
        row, sent = self._send(self.rows, path, False)
        head = "HTTP/1.1 200 OK" + "".join(f"\r\nSet-Cookie: {each}" for each in set_cookies)
        self.outcomes.add(Flight(row, 0, head=head.encode(), body=b"[1]"), 0, "ok", 200)
        return sent

    def ask_again_calmly(self, path):
        return self._send(PackedRows.of(self.rows).unpack(), path, True)[1]


@pytest.fixture
def session(monkeypatch):
    with tempfile.TemporaryFile() as spool:
        made = Session(spool)
        monkeypatch.setattr(time, "time", lambda: made.now)
        yield made


@pytest.mark.parametrize(
    ("clearing", "left"),
    [
        ("sid=; Path=/admin; Max-Age=0", "sid=1"),
        ("sid=; Max-Age=0", "sid=1"),
        ("sid=; Path=/; Domain=.other.test; Max-Age=0", "sid=1"),
        ("sid=; Path=/; Max-Age=0", None),
        ("sid=; path = /; Domain=.Shop.test; Max-Age=-1", None),
        ("sid=; Path=/; Expires=Thu, 01-Jan-1970 00:00:01 GMT", None),
    ],
)
def test_a_cookie_is_cleared_only_at_its_own_path_and_domain(session, clearing, left):
    session.ask("/", "sid=1; Path=/")
    session.ask("/auth/out", clearing)
    assert session.ask("/recs") == left


def test_a_cookie_goes_to_its_path_and_below_and_the_longest_comes_first(session):
    session.ask("/auth/in?next=/a/b", "a=root; Path=/", "b=2; Path=/", "a=api; Path=/api", "c=3", "d=4; Path=nowhere")
    session.ask("/", "a=new; Path=/")
    assert session.ask("/api/recs") == session.ask("/api?n=1") == "a=api; a=new; b=2"
    assert session.ask("/apiary") == "a=new; b=2"
    assert session.ask("/auth/me") == "c=3; d=4; a=new; b=2"


@pytest.mark.parametrize(
    "attributes",
    [
        "Max-Age=60",
        f"Expires={formatdate(START + 60, usegmt=True)}",
        "Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
        "Max-Age=0; Max-Age=60; Max-Age=soon; Expires=Fri, 31 Dec 99999 00:00:00 GMT",
    ],
)
def test_a_cookie_runs_out_but_a_calm_request_is_asked_as_it_was(session, attributes):
    session.ask("/", f"sid=1; {attributes}")
    session.now += 59
    assert session.ask("/") == "sid=1"
    session.now += 2
    assert session.ask_again_calmly("/") == "sid=1"
    assert session.ask("/") is None
