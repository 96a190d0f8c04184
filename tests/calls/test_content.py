"""What placeholders are filled with. No socket is involved."""

import json
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recstress.drive.cluster.packed_rows import PackedRows
from recstress.drive.sending.pages import Pages
from recstress.errors import Refusal
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.plan.routing import Routing
from recstress.plan.rows import DUE
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.scenario.read import check
from recstress.secret import Secrets
from recstress.transport.address import Address
from support.commands import within_chance

URL = "http://127.0.0.1:1"


@pytest.fixture
def planned():
    with ExitStack() as stack:

        def plan(body=None, path="/", target=None, **settings):
            recommend = {"path": path, "json": body, "items": "@"}
            targets = [{"url": URL, "protocol": "http", "recommend": recommend, **(target or {})}]
            spool = stack.enter_context(tempfile.TemporaryFile())
            scenario = check({"targets": targets, "load": {"rate": 300, "duration": "1s"}} | settings, "test")
            return Plan(*gather(scenario, spool)[:2], spool)

        yield plan


def requests(plan, rows=None):
    """The path and the body of each that is sent."""
    codec = codec_for(Peer(plan.scenario.targets[0], Address.parse(URL, Secrets()), Secrets(), plan.inputs.text_ids))
    rows = plan.sendable(np.concatenate(list(plan.chunks([0]))) if rows is None else rows)
    pages = Pages(plan, [0])
    encoded = [codec.encode(call) for row in rows for call in pages.open(row, row[DUE])]
    return [(path.decode(), body and json.loads(body)) for _, path, body in encoded]


def bodies(plan, rows=None):
    return [body for _, body in requests(plan, rows)]


def test_a_simulated_history_is_what_the_file_and_the_run_have_shown_so_far(planned, tmp_path):
    (tmp_path / "log.csv").write_text("time,user,item\n2026-01-02,ann,B\n2026-01-01,ann,A\n2026-01-01,bob,C\n")
    body = {"user": "{user}", "item": "{item}", "seen": "{history:4}", "n": "{history:4:length}", "last": "{history:1}"}
    viewed = {"ann": ["A", "B"], "bob": ["C"]}
    for each in bodies(planned(body, world={"users": "log.csv", "catalogue": "log.csv"})):
        earlier = viewed[each["user"]]
        assert (each["seen"], each["n"], each["last"]) == (earlier[-4:], len(earlier[-4:]), earlier[-1:])
        earlier.append(each["item"])
    assert min(map(len, viewed.values())) > 20


def test_a_logs_history_has_no_later_view_even_when_the_log_repeats(planned, tmp_path):
    dice = np.random.default_rng(1)
    events = [(1_700_000_000 + 61 * n, dice.integers(4), n + 1, dice.choice(["view", "request"])) for n in range(90)]
    (tmp_path / "log.csv").write_text(
        "\n".join(["time,user,item,kind", *(",".join(map(str, e)) for e in events[::-1])])
    )
    sent = bodies(
        planned({"user": "{user}", "item": "{item}", "seen": "{history:5}"}, load={"log": "log.csv", "duration": "1s"})
    )
    assert len(sent) > 90
    for each in sent:
        assert (
            each["seen"] == [item for _, user, item, _ in events if user == each["user"] and item < each["item"]][-5:]
        )


def test_a_row_gives_the_same_request_on_any_worker_and_when_asked_again(planned):
    plan = planned({"seen": "{history:9}", "from": "{candidates:30}", "session": "{session}", "id": "{request_id}"})
    whole, rows = bodies(plan), np.concatenate(list(plan.chunks([0])))
    assert bodies(plan, np.concatenate(list(plan.chunks([0], 1, 3)))) == whole[1::3]
    assert bodies(plan, PackedRows.of(rows[::-7]).unpack()) == whole[::-7]
    assert len({each["id"] for each in whole + bodies(planned({"id": "{request_id}"}))}) == 2 * len(whole)
    users = defaultdict(set)
    for each, user in zip(whole, rows["user"], strict=True):
        users[each["session"]].add(user)
    assert set(map(len, users.values())) == {1} and len(users) < len(whole)


@pytest.mark.parametrize("source", ["news", "catalogue", "log"])
def test_candidates_are_distinct_items_that_exist(planned, tmp_path, source):
    (tmp_path / "log.csv").write_text(
        "time,user,item\n" + "".join(f"{1_700_000_000 + n},1,sku-{n}\n" for n in range(120))
    )
    settings = {"catalogue": {"world": {"catalogue": "log.csv"}}, "log": {"load": {"log": "log.csv", "duration": "1s"}}}
    plan = planned({"item": "{item}", "from": "{candidates:100}"}, **settings.get(source, {}))
    sent = bodies(plan)
    for each in sent:
        assert len(set(each["from"]) - {each["item"]}) == 100
        now = np.full(100, plan.timeline.start_ms + 1000)
        assert (codes := plan.catalogue.locate(keys_of(each["from"]), now)).min() >= 0
        assert not plan.catalogue.traits(codes, now).withdrawn.any()
    assert len({frozenset(each["from"]) for each in sent}) > len(sent) / 2


def test_columns_keep_their_types_and_are_escaped(planned, tmp_path):
    (tmp_path / "users.csv").write_text('user;Home Town;zip;age\nann;"Köln & ""Co""";01234;31\nbob;;99999;4.5\n')
    (tmp_path / "items.jsonl").write_text('{"id": 7, "price": 9.5, "new": true, "tags": ["a"]}\n')
    body = [
        "{user}",
        "{user.home town}",
        "{user.zip}",
        "{user.age}",
        "{user.age:text}",
        "{item.price}",
        "{item.new}",
        "{item.tags}",
    ]
    world = {"users": "users.csv", "catalogue": "items.jsonl"}
    assert {path: tuple(each) for path, each in requests(planned(body, "/?in={user.home_town}", world=world))} == {
        "/?in=K%C3%B6ln%20%26%20%22Co%22": ("ann", 'Köln & "Co"', "01234", 31, "31", 9.5, True, ["a"]),
        "/?in=": ("bob", None, "99999", 4.5, "4.5", 9.5, True, ["a"]),
    }
    with pytest.raises(Refusal, match="no file with a user has the column zipp; did you mean zip"):
        planned("{user.zipp}", world=world)
    with pytest.raises(Refusal, match="set catalogue under"):
        planned("{item.price}")


def test_no_id_is_sent_that_the_user_never_gave(planned, tmp_path):
    def paths(**settings):
        return {path for path, _ in requests(planned(path="/{user}/{item}", **settings))}

    assert not any("0" in path.split("/") for path in paths())
    assert any(path.startswith("/0/") for path in paths(world={"anonymous": 0.5}))
    (tmp_path / "log.csv").write_text("time,user,item\n1700000000,0,A\n1700000001,,B\n1700000002,ann,\n")
    load = {"shape": "replay", "log": "log.csv"}
    assert paths(load=load) == {"/0/A"}
    assert paths(load=load, target={"anonymous": "guest", "no_item": 0}) == {"/0/A", "/guest/B", "/ann/0"}


@pytest.mark.parametrize(
    ("template", "sent"),
    [
        ("{recs{id}}", "{recs{id}}"),
        ("{ recs(n: {limit}) {item} }", "{ recs(n: 6) {item} }"),
        ('query { recs(by: {filter:new}, tag: "n{limit}", page: {limit:5}) { items {category} } }', None),
        ("fragment F on Item {id}", "fragment F on Item {id}"),
        ("{{usr}} {{limit}} a{2} {}", "{usr} {limit} a{2} {}"),
        ('{"n":{limit}}', '{"n":6}'),
    ],
)
def test_braces_that_are_no_placeholder_stay_text(planned, template, sent):
    plan = planned(template)
    assert bodies(plan, plan.one_of_each(0)) == [sent or template.replace("n{limit}", "n6")]


def test_a_spreadsheet_s_prices_are_numbers_and_its_total_is_no_item(planned, tmp_path):
    (tmp_path / "items.csv").write_text("item_id;price\n1;12,50\n2;1.030,00\nTotal;1.042,50\n")
    sent = bodies(planned(["{item}", "{item.price}"], world={"catalogue": "items.csv"}))
    assert set(map(tuple, sent)) == {(1, 12.5), (2, 1030)}
    (tmp_path / "log.csv").write_text("ts;user;item;paid\n1700000000;7;1;12,50\n1700000001;8;2;3\n")
    sent = bodies(planned(["{item}", "{event.paid}"], load={"shape": "replay", "log": "log.csv"}))
    assert sent == [[1, 12.5], [2, 3]]


def test_a_parquet_column_may_have_gaps_and_lists(planned, tmp_path):
    columns = {"item": [1, 2], "price": [1.5, float("nan")], "new": [True, None], "tags": [["a"], []]}
    pq.write_table(pa.table(columns), tmp_path / "items.parquet")
    sent = bodies(
        planned(["{item}", "{item.price}", "{item.new}", "{item.tags}"], world={"catalogue": "items.parquet"})
    )
    assert set(map(json.dumps, sent)) == {'[1, 1.5, true, ["a"]]', "[2, null, null, []]"}


def test_jitter_is_cut_at_each_calls_deadline_so_that_the_doomed_are_known():
    calls = {
        name: {"path": "/", "items": "@", "deadline": deadline} for name, deadline in (("a", "80ms"), ("b", "160ms"))
    }
    fault = {"kind": "latency", "latency": "100ms", "jitter": "100ms"}
    scenario = check({"targets": [{"url": URL, "protocol": "http", "calls": calls}], "faults": [fault]}, "test")
    assert [(bit.effect.least_ms, bit.effect.share) for bit in Routing(scenario).bits] == [
        (0, 0.4),
        (80, 0.4),
        (160, 0.2),
    ]


def test_calls_are_drawn_by_weight_and_a_page_is_planned_with_all_its_calls(planned):
    calls = {"a": {"path": "/a", "items": "@"}, "b": {"path": "/b"}, "c": {"path": "/c", "weight": 3}}
    plan = planned(target={"recommend": None, "calls": calls, "pages": {"p": {"calls": ["a", "b"]}}})
    sent = Counter(path for path, _ in requests(plan))
    assert sent["/a"] == sent["/b"] and plan.counts() == [sent.total()]
    assert within_chance(sent["/a"], (sent["/a"] + sent["/c"]) / 4, 0.25)
