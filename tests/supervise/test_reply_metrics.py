"""Live metrics show a target that fails quietly."""

import json
from itertools import chain

import numpy as np
import pytest
import requests
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from recstress.children import free_port
from recstress.ids import pack_ids
from recstress.records.record import OUTCOME, Batch
from recstress.scenario.model import Scenario
from recstress.supervise.watching.metrics import Metrics
from recstress.supervise.watching.reply_metrics import MOST_VALUES, OTHER
from recstress.taxonomy import FLAGS, REQUEST
from support.commands import finish, scenario_file, start, summary_of, wait_for
from support.servers import http

CALL = {"path": "/{user}", "items": "items", "labels": {"source": "source"}}
TARGET = {"name": "t", "url": "http://127.0.0.1:1", "protocol": "http"}


def watching(**settings):
    return Metrics(Scenario.model_validate({"targets": [TARGET | {"recommend": CALL}]} | settings))


def batch(lists, sources=(), hook_flags=(), **columns):
    out = np.zeros(len(lists), OUTCOME)
    for key, values in ({"kind": REQUEST, "usable": True, "due": 5, "length": list(map(len, lists))} | columns).items():
        out[key] = values
    labels = [json.dumps({"source": source}) if source else "" for source in sources]
    return Batch(out.tobytes(), b"", b"", b"", pack_ids(list(chain(*lists))), [], labels, list(hook_flags))


def read(text, name, by="call"):
    samples = chain.from_iterable(family.samples for family in text_string_to_metric_families(text))
    return {sample.labels[by]: sample.value for sample in samples if sample.name == f"recstress_{name}"}


def scraped(metrics, name, by="call"):
    return read(generate_latest(metrics).decode(), name, by)


@pytest.mark.parametrize("item", [int, "sku-é{}".format])
def test_the_commonest_list_follows_a_fallback_and_the_recovery(item):
    metrics = watching()
    personal = [[item(7 * user + place) for place in range(1 + user % 5)] for user in range(300)]
    popular = [item(9000 + place) for place in range(6)]
    shares = []
    for lists in (personal[:10], personal, [popular, popular[::-1], []] * 50, [popular] * 100, personal):
        metrics.add(batch(lists))
        shares.append(scraped(metrics, "commonest_list_share").get(""))
    assert shares == [None, 1 / 200, 0.5, 1, 1 / 200]


def test_a_list_is_the_same_whether_its_batch_had_text_ids_or_not():
    metrics = watching()
    metrics.add(batch([[1, 2]] * 50))
    metrics.add(batch([["a"], *[[1, 2]] * 49]))
    assert scraped(metrics, "commonest_list_share") == {"": 0.99}


def test_calls_are_apart_and_neither_the_warm_up_nor_a_failure_counts():
    metrics = watching(targets=[TARGET | {"calls": {"a": CALL, "b": CALL}}], warm_up="1s")
    lists = [[index] if index % 2 else [0, 0] for index in range(200)]
    twice = 1 << FLAGS.index("duplicate")
    columns = {"call": [0, 1] * 100, "flags": [twice, 0] * 100, "due": [0] * 20 + [5] * 180}
    metrics.add(batch(lists, ["cache", None] * 100, usable=[True] * 180 + [False] * 20, **columns))
    assert scraped(metrics, "usable_replies_total") == {"a": 80, "b": 80}
    assert scraped(metrics, "labelled_replies_total") == {"a": 80}
    assert scraped(metrics, "commonest_list_share") == {"a": 1, "b": 1 / 80}
    flagged = 'recstress_flagged_lists_total{call="a",flag="duplicate",target="t"} 80.0'
    assert flagged in generate_latest(metrics).decode()


def test_a_label_or_a_hook_with_endless_values_has_few_series_and_loses_no_count():
    metrics = watching()
    odd = ['say "hi"', "\ud800\n"]
    for first in range(0, 1000, 100):
        values = [f"v{number}" for number in range(first, first + 98)]
        metrics.add(batch([[1]] * 100, odd + values, ["", "", *values]))
    labels = scraped(metrics, "labelled_replies_total", by="value")
    assert (len(labels), sum(labels.values()), labels['say "hi"']) == (MOST_VALUES + 1, 1000, 10)
    flags = scraped(metrics, "flagged_lists_total", by="flag")
    assert (len(flags), flags[OTHER]) == (len(FLAGS) + MOST_VALUES + 1, 980 - MOST_VALUES)


@pytest.mark.slow
def test_a_total_fallback_shows_while_it_lasts(tmp_path, mock):
    def reply(request):
        if len(server.seen) <= 100:
            return http(json.dumps({"items": [f"sku-{len(server.seen)}"], "source": "model"}).encode())
        return http(json.dumps({"items": ["top", "top"], "source": "popular"}).encode())

    def at_the_end():
        try:
            text = requests.get(f"http://127.0.0.1:{port}/metrics", timeout=5).text
        except requests.ConnectionError:
            return None
        return text if read(text, "commonest_list_share") == {"": 1} else None

    server, port = mock(reply), free_port()
    target = TARGET | {"url": server.url, "recommend": CALL}
    settings = {"mix": {"recommendation_request": 1}, "cold_start": True, "calm": False, "deadline": "2s"}
    file = scenario_file(tmp_path, targets=[target], load={"rate": 200, "duration": "3s"}, **settings)
    process = start("run", file, "--out", "run", "--metrics", port)
    text = wait_for(at_the_end)
    finish(process)
    labels = read(text, "labelled_replies_total", by="value")
    found = summary_of(tmp_path / "run")["targets"]["t"]
    assert labels["model"] == found["labels"]["source"]["model"]["requests"] > 50
    assert labels["popular"] == read(text, "flagged_lists_total", by="flag")["duplicate"] >= 200
    assert read(text, "requests_total", by="code")["ok"] == sum(labels.values())
