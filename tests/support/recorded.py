"""Recorded requests in the shapes that servers and browsers write, and the plan that a scenario makes of them."""

import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.scenario.read import read_scenario
from recstress.secret import Secrets
from recstress.transport.address import Address
from support.commands import scenario_file

START = 1_773_482_400


class Sent(NamedTuple):
    method: str
    url: str
    body: str = ""


def iso(second):
    return f"{datetime.fromtimestamp(START + second, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def _nginx(second, sent):
    moment = f"{datetime.fromtimestamp(START + second, UTC):%d/%b/%Y:%H:%M:%S} +0000"
    return f'10.0.0.1 - - [{moment}] "{sent.method} {sent.url} HTTP/1.1" 200 12 "-" "Browser/1.0"'


def _balancer(second, sent):
    start = f"https {iso(second)} app/a/1 10.0.0.1:4000 10.0.0.5:80 0.001 0.002 0.000 200 200 120 800"
    return f'{start} "{sent.method} https://shop.example:443{sent.url} HTTP/1.1" "Browser/1.0" - -'


def _envoy(second, sent):
    return f'[{iso(second)}] "{sent.method} {sent.url} HTTP/2" 200 - 0 12 3 2 "10.0.0.1" "Browser" "id" "shop" "up"'


def _caddy(second, sent):
    request = {"client_ip": "10.0.0.1", "method": sent.method, "uri": sent.url, "headers": {"Cookie": ["sid=1"]}}
    reply = {"Content-Type": ["text/html"], "Date": ["Sat, 14 Mar 2026 10:00:00 GMT"]}
    return json.dumps({"ts": START + second, "request": request, "user_id": "", "status": 200, "resp_headers": reply})


def _cloudflare(second, sent):
    request = {"ClientRequestMethod": sent.method, "ClientRequestURI": sent.url, "ClientRequestPath": "/"}
    return json.dumps({"EdgeStartTimestamp": int((START + second) * 10**9), "EdgeResponseStatus": 200, **request})


def _json_lines(second, sent):
    headers = {"Authorization": "Bearer theirs-bearer", "Cookie": "sid=theirs-cookie"}
    line = {"time": iso(second), "method": sent.method, "url": f"https://shop.example{sent.url}", "headers": headers}
    return json.dumps(line | ({"body": sent.body} if sent.body else {}))


def _har(second, sent):
    headers = [{"name": "cookie", "value": "sid=theirs-cookie"}, {"name": ":authority", "value": "shop.example"}]
    request = {
        "method": sent.method,
        "url": f"https://ann:theirs-password@shop.example{sent.url}",
        "headers": headers,
    }
    if sent.body:
        request["postData"] = {"mimeType": "application/json", "text": sent.body}
    return json.dumps({"startedDateTime": iso(second), "request": request, "response": {"status": 200}})


FORMATS = {each.__name__[1:]: each for each in (_nginx, _balancer, _envoy, _caddy, _cloudflare, _json_lines, _har)}


def write_requests(requests, format="json_lines", name="traffic", gap=1):
    lines = [FORMATS[format](place * gap, Sent(*each)) for place, each in enumerate(requests)]
    text = "\n".join(lines) if format != "har" else f'{{"log": {{"entries": [{",".join(lines)}]}}}}'
    Path(name).write_text(text + "\n")
    return name


def target_with(url="http://127.0.0.1:1", **calls):
    return {"name": "t", "url": url, "protocol": "http"} | calls


class Planned(NamedTuple):
    sent: list[Sent]
    headers: list[dict[str, str]]
    rows: np.ndarray
    notes: str
    plan: Plan


def planned(file, target, load=None, draw=None, **settings):
    """What the target would be sent."""
    load = {"requests": file} | (load or {"shape": "replay"})
    with tempfile.TemporaryFile() as spool:
        scenario = read_scenario(scenario_file(Path(), load=load, targets=[target], **settings))
        scenario, inputs, notes = gather(scenario, spool, draw=draw)
        plan = Plan(scenario, inputs, spool)
        rows = np.concatenate(list(plan.chunks([0])))
        assert plan.counts() == [len(rows)]
    (settings,) = scenario.targets
    codec = codec_for(Peer(settings, Address.parse(settings.url, Secrets()), Secrets(), inputs.text_ids))
    for row in rows:
        row["content"]["call"] = int(row["choice"])
    requests = list(map(codec.encode, plan.sendable(rows)))
    sent = [Sent(head.method, url.decode(), (body or b"").decode()) for head, url, body in requests]
    return Planned(sent, [dict(head.headers) for head, _, _ in requests], rows, "\n".join(notes), plan)
