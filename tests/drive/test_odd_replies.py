"""From the bytes of a reply to its stored record. The quick ways must give what the general way gives."""

import json
import random
import tempfile
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from recstress.drive.cluster.orders import decode_report, encode
from recstress.drive.recording.recorder import Recorder
from recstress.drive.sending.outcomes import Outcomes
from recstress.drive.sending.pages import Pages
from recstress.drive.sending.routes import Routes
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.protocols.http.replies import JsonReader
from recstress.records.writer import RecordWriter
from recstress.scenario.calls import Recommend
from recstress.scenario.read import check
from recstress.transport import http1, wire
from recstress.transport.address import Address
from recstress.transport.flight import Flight
from support.replies import answered

URL, SECRET, HUGE, LONG = "http://127.0.0.1:1", "hunter2hunter2", 2**63 + 5, "y" * 300
KNOWN = ["sku-1", "sku-2", "007", "7", "-3", "é✓", 'a"b\\c', str(HUGE), LONG]
# The ids in a reply; and the stored list with its flags, or the reason for which there is none.
LISTS = [
    (["sku-1", "sku-2"], ["sku-1", "sku-2"], set()),
    ([7, -3], ["7", "-3"], set()),
    (["-3", "sku-1"], ["-3", "sku-1"], set()),
    (["007", 7, 7.0], ["007", "7", "7"], {"duplicate"}),
    (["7", "sku-1", 7], ["7", "sku-1", "7"], {"duplicate"}),
    (["07", "-0"], ["07", "-0"], {"unknown_item"}),
    (["new", "sku-1", "new"], ["new", "sku-1", "new"], {"unknown_item", "duplicate"}),
    (["é✓", 'a"b\\c', LONG], ["é✓", 'a"b\\c', LONG], set()),
    ([LONG[:-1] + "z"], [LONG[:-1] + "z"], {"unknown_item"}),
    ([HUGE, str(HUGE)], [str(HUGE)] * 2, {"duplicate"}),
    (["a\0b", "a,1,b", "\n"], ["a\0b", "a,1,b", "\n"], {"unknown_item"}),
    (["\ud800"], ["?"], {"unknown_item"}),
    (["sku-1", None], "wrong_shape", set()),
    (["sku-1", ""], "wrong_shape", set()),
    ([], "empty_list", set()),
]


def body_of(ids, meta=None):
    return json.dumps({"data": [{"id": each} for each in ids], "meta": meta}).encode()


@pytest.fixture
def stored(tmp_path):
    """The records of replies with these bodies, which are recorded in one batch."""
    (tmp_path / "items.jsonl").write_text("".join(json.dumps({"item": each}) + "\n" for each in KNOWN))
    recommend = {"path": "/", "items": "data[].id", "labels": {"model": "meta.model"}}
    target = {"url": URL, "protocol": "http", "recommend": recommend, "headers": {"Authorization": f"Bearer {SECRET}"}}
    settings = {"targets": [target], "world": {"catalogue": str(tmp_path / "items.jsonl")}, "calm": False}
    with tempfile.TemporaryFile() as spool:
        scenario, inputs, _ = gather(check(settings | {"mix": {"recommendation_request": 1}}, "test"), spool)
        plan, secrets = Plan(scenario, inputs, spool), scenario.secrets()
        routes = Routes({0: codec_for(Peer(scenario.targets[0], Address.parse(URL, secrets), secrets))})

        def records(bodies):
            outcomes = Outcomes(routes.codecs, Pages(plan, [0]))
            for row, body in zip(plan.sendable(next(filter(len, plan.chunks([0])))), bodies, strict=False):
                outcomes.add(Flight(row, 0, body=body), 0.001, "ok", 200)
            batch, _ = Recorder(plan, routes, secrets).record(outcomes.take())
            writer = RecordWriter(tmp_path, plan)
            writer.add(0, decode_report(encode(batch)))
            writer.flush()
            writer.wait()
            return pq.read_table(tmp_path / "part-000000.parquet").to_pylist()

        yield records


def test_odd_lists_are_stored_and_flagged_alike_alone_and_together(stored):
    bodies = [body_of(ids) for ids, _, _ in LISTS]
    alone = [stored([body])[0] for body in bodies]
    for records in (alone, stored(bodies)):
        found = [
            (record["items"] or record["reason"], {flag for flag in ("duplicate", "unknown_item") if record[flag]})
            for record in records
        ]
        assert found == [(items, flags) for _, items, flags in LISTS]


def test_an_echoed_secret_is_stored_neither_as_an_id_nor_as_a_label(stored):
    (record,) = stored([body_of(["sku-1", f"x-{SECRET}"], {"model": SECRET})])
    assert record["items"][0] == "sku-1"
    assert record["items"][1].startswith("x-***")
    assert record["labels"].startswith('{"model": "***')
    assert SECRET not in str(record)


@pytest.mark.parametrize(
    "more",
    [
        {"labels": {"model": "meta.model", "all": "meta", "absent": "a.b"}},
        {"labels": {"first": "data[0].id"}},
        {"labels": {"keys": "keys(@)"}},
        {"expect": "meta.model != 'pop' && !error", "keep": {"cursor": "meta.model[0]"}},
        {"expect": "length(data) > `1`"},
    ],
)
def test_values_beside_the_list_are_those_that_a_whole_parse_finds(more):
    quick, general = (
        JsonReader(Recommend(path="/", items=items, **more), keep_items=True)
        for items in ("data[].id", "data[].id | @")
    )
    models = ["als", "pop", None, 1.0, 2**70, False, [1, "a"], {"a": [[[[[[1]]]]]]}, float("nan"), "é\ud800"]
    for meta in [None, 5, [], {}, *({"model": model} for model in models)]:
        for ids, _, _ in LISTS:
            found = [answered(reader, body_of(ids, meta)) for reader in (quick, general)]
            assert len({repr((each.reason, each.items, each.labels, each.kept)) for each in found}) == 1


class Unplugged(http1.Connection):
    """It notes what it tells its pool."""

    def __init__(self, transport):
        super().__init__(transport, self, None)
        self.flight, self.told = Flight((), 0), []

    def answered(self, _, *reply):
        self.told.append(reply)

    def failed(self, _, reason):
        self.told.append(reason)


def test_a_known_layout_of_a_head_is_read_as_the_parser_reads_it(monkeypatch):
    monkeypatch.setattr(wire.Wire, "__init__", lambda self, *_: setattr(self, "_unsent", b""))
    dice = random.Random(1)

    def transport():
        return http1.Http1(SimpleNamespace(tls=None), max_reply=400)

    def told(data, through):
        connection = Unplugged(through)
        connection._take(data)
        return connection.told, connection.flight.began

    seasoned, spared = transport(), 0
    for _ in range(2000):
        body = dice.choice([b"[1]", b"[1, 22]", b"", b"x" * 400, b"\x1f\x8bno"])
        lines = [
            dice.choice([b"HTTP/1.1 200 OK"] * 6 + [b"HTTP/1.1 500 OK", b"HTTP/1.0 200 OK"]),
            b"X-Id: %b%d" % (dice.choice([b""] * 8 + [b"\x01", b"\n", b"\xc3\xa9"]), dice.getrandbits(32)),
            b"Content-Length: %d" % (len(body) + dice.choice([0] * 8 + [1, -1])),
            b"Connection: " + dice.choice([b"keep-alive"] * 4 + [b"close"]),
            *dice.choice([[], [], [], [b"Content-Encoding: gzip"], [b"Transfer-Encoding: chunked"]]),
        ]
        data = b"\r\n".join([*lines, b"", body])
        found, began = told(data, seasoned)
        expected, _ = told(data, transport())
        assert found == expected
        spared += not began
    assert spared > 100


def test_a_key_depends_neither_on_its_neighbours_nor_on_how_long_they_are():
    ids = ["", "a", "a\0", "é", 7, *("x" * length for length in (47, 48, 49, 96, 97, 5000))]
    keys = keys_of(ids).tolist()
    assert keys == [keys_of([each])[0] for each in ids]
    assert len(set(keys)) == len(ids)
