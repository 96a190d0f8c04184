"""A reply that is defective, or meant for somebody else."""

import json

import jmespath.parser
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recstress.errors import Refusal
from recstress.ids import canonical
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.scenario.read import check
from recstress.secret import Secrets
from recstress.transport.address import Address
from support.commands import cli, scenario_file
from support.replies import answered, items_or_reason
from support.shop import items_for, reply

URL = "http://127.0.0.1:1"
QUICK = {"deadline": "2s", "calm": False, "load": {"rate": 100, "duration": "1s"}}
A, B = {"id": 1, "ok": True}, {"id": 2, "ok": True}


def target(**call):
    described = {"url": URL, "protocol": "http", "recommend": {"path": "/", "items": "ids"} | call}
    return check({"targets": [described]}, "file").targets[0]


def codec(**call):
    return codec_for(Peer(target(**call), Address.parse(URL, Secrets()), Secrets()))


def read(protocol, content, user=17):
    asked = {"call": 0, "history": [3, "b"], "columns": {"user.country": "NO"}}
    row = (0.0, 0, 0, 0, 1677, user, 8, 2, 0, 1, 2, asked, b"", b"")
    return answered(protocol, json.dumps(content).encode(), row)


@pytest.mark.parametrize(
    ("items", "data"),
    [
        ("data[].id", [A, B, *[None] * 8]),
        ("data[*].id", [A, {"id": None}]),
        ("data[].id", [{"id": "a"}, {"title": "no id"}]),
        ("data[].id", [A, "text"]),
        ("data[]", [1, None]),
        ("data[:5].id", [A, None]),
        ("data[].node.id", [{"node": A}, {"node": None}]),
        ("data[].node | [].id", [{"node": A}, {}]),
        ("data[].id | [:6]", [A, None]),
        ("data[?ok].id", [A, {"ok": True}]),
        ("data[?kind != 'ad'].id", [A, None]),
        ("data[].items[].id", [{"items": [A]}, {"items": [B, None]}]),
        ("data[].items[].id", [{"items": [A]}, None]),
        ("data.*.id", {"a": A, "b": {}}),
        ("reverse(data[].id)", [A, None]),
        ("data[].id || other[].id", [A, None]),
        ("sort_by(data, &rank)[].id", [A | {"rank": 1}, {"rank": 2}]),
    ],
)
def test_an_entry_without_an_id_is_a_defect(items, data):
    assert items_or_reason(codec(items=items), json.dumps({"data": data}).encode()) == "wrong_shape"


@pytest.mark.parametrize(
    ("items", "data"),
    [
        ("data[?ok].id", [A, {"id": 3}, B, {}]),
        ("data[?id].id", [A, None, B, {}]),
        ("data[].id | [?@]", [A, None, B]),
        ("data[].id | [:2]", [A, B, None]),
        ("data[?!(tags[].ad)].id", [A | {"tags": [{"new": 1}]}, {"id": 3, "tags": [{"ad": 1}]}, B]),
        ("data[].sku || data[].id", [A, B]),
        ("data[].items[].id", [{"items": [A]}, {"banner": "sale"}, {"items": []}, {"items": [B]}]),
        ("data[].shelf | [0].items[].id", [{"banner": "sale"}, {"shelf": {"items": [A, B]}}]),
    ],
)
def test_an_entry_that_is_left_out_on_purpose_is_none(items, data):
    assert items_or_reason(codec(items=items), json.dumps({"data": data}).encode()) == [1, 2]


def test_lists_that_are_mostly_null_fail_by_default(run, mock, tmp_path):
    server = mock(lambda request: reply({"tags": ["a", "b", "c"], "data": [A, B, *[None] * 8]}))
    targets = [{"url": server.url, "protocol": "http", "recommend": {"path": "/", "items": "data[].id"}}]
    result = run(targets=targets, **QUICK)
    assert (result.verdict, set(result.records["reason"])) == ("fail", {"wrong_shape"})
    shown = cli("check", scenario_file(tmp_path, targets=targets, **QUICK), status=1).stdout
    assert "an entry that has no id" in shown and "elsewhere" not in shown


@pytest.mark.parametrize(
    ("expect", "right", "wrong"),
    [
        ("of == '{user}'", 17, 18),
        ("of == '{user}'", "17", "017"),
        ("of == {user}", "17", None),
        ("of == `{user}`", 17.0, 1),
        ('of == `"{user}"`', 17, "{user}"),
        ("of == 'u-{user}/{user.country}'", "u-17/NO", "u-17/SE"),
        ("starts_with(of, '{user}:')", "17:a", "18:a"),
        ("contains(of, {user})", "for 17", "for 18"),
        ("!contains(of, '{item}')", [7, 9], [7, 8]),
        ("!contains({history:2}, of)", 4, "3"),
        ("length(of) <= {limit}", [1, 2], [1, 2, 3]),
        ("length(of) <= '{limit}'", [1, 2], [1, 2, 3]),
        ('of."{user}"', {"17": 1}, {"18": 1}),
        ("of[?id == '{user}']", [{"id": 17}], [{"id": 18}]),
        ('contains(`["{user}", "all"]`, of)', 17, 18),
        ("{who: of}.who == {user}", 17, 18),
        ('{user:text, n:of} == `{"user": null, "n": 1}`', 1, 2),
        ("of.{user:text}.user", {"text": "a"}, {}),
        ("of == '{{user}}'", "{user}", 17),
    ],
)
def test_expect_has_the_values_of_its_request(expect, right, wrong):
    protocol = codec(expect=expect)
    assert [read(protocol, {"ids": [1], "of": each}).reason for each in (right, wrong)] == ["ok", "unexpected"]


@given(st.text(min_size=1) | st.sampled_from(["' || 'a", "x' || ids || '", "`true`", "\\", "{item}", "%s"]))
def test_an_id_in_expect_stays_data(user):
    protocol, user = codec(expect="of == '{user}'"), canonical(user)
    assert read(protocol, {"ids": [1], "of": user}, user).reason == "ok"
    assert read(protocol, {"ids": [1], "of": f"{user}x"}, user).reason == "unexpected"


def test_no_expression_is_compiled_for_a_message(monkeypatch):
    protocol = codec(expect="of == '{user}'", items='lists."{user}"', labels={"own": "of == {user}"})
    monkeypatch.delattr(jmespath.parser.Parser, "parse")
    for user in range(1, 4):
        found = read(protocol, {"of": user, "lists": {user: [user]}}, user)
        assert (found.reason, found.items, found.labels) == ("ok", [user], {"own": "true"})


def test_a_placeholder_in_expect_is_checked_but_tells_the_target_nothing():
    with pytest.raises(Refusal, match="did you mean user"):
        target(expect="of == '{usr}'")
    assert not target(expect="!contains(ids, '{item}')").asked_with("item")


def test_expect_catches_the_reply_for_another_user(run, mock, tmp_path):
    def answer(request):
        user = request.path[1:]
        owner = "ann" if user == "bob" else user
        return reply({"user": owner, "country": {"ann": "NO", "cy": "SE"}[owner], owner: items_for(owner)})

    (tmp_path / "users.csv").write_text("user,country\nann,NO\nbob,NO\ncy,SE\n")
    call = {"path": "/{user}", "items": '"{user}"[].id'}
    checked = call | {"expect": "user == '{user}' && country == '{user.country}'"}
    described = {"url": mock(answer).url, "protocol": "http"}
    targets = [described | {"name": name, "recommend": each} for name, each in (("a", checked), ("b", call))]
    records = run(targets=targets, assignment="split", world={"users": "users.csv"}, **QUICK).records
    assert set(records["reason"][records["user"] != "bob"]) == {"ok"}
    mixed_up = records[records["user"] == "bob"]
    assert set(zip(mixed_up["target"], mixed_up["reason"], strict=True)) == {("a", "unexpected"), ("b", "wrong_shape")}
