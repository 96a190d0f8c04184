"""The logs of balancers, proxies and edges give each request's time, client, method and URL."""

import pytest

from recstress.logs.events.table_log import WEB_COLUMNS
from recstress.logs.files.damage import Damage
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.table import DataFile
from recstress.logs.values.web_requests import whole_requests
from recstress.taxonomy import IMPRESSION
from support.logs import MS, S, events, lines, read, write

ISO = "2024-03-31T14:05:09.000Z"
CLF = "[31/Mar/2024:16:05:09 +0200]"
BALANCED = '{c}:{port} 10.0.0.5:80 0.001 -1 0.000 {s} - 120 800 "{m} https://shop.test:443{u} HTTP/2.0" "A \\"b\\"" - -'
ENVOY = f'[{ISO}] "{{m}} {{u}} HTTP/1.1" {{s}} '
TEXT = {
    "nginx": f'{{c}} - - {CLF} "{{m}} {{u}} HTTP/1.1" {{s}} 5 "-" "A/1"',
    "nginx in a container": f'web-1  | {{c}} - - {CLF} "{{m}} {{u}} HTTP/1.1" {{s}} 5 "-" "A/1" "-"',
    "Apache": f'shop.test:443 {{c}}, 10.0.0.1 - ann {CLF} "{{m}} {{u}} HTTP/1.1" {{s}} -',
    "AWS": f'h2 {ISO} app/shop/0a {BALANCED} arn:x "Root=1" "-" "-" 0 {ISO} "forward" "-" "-"',
    "AWS, classic": f"{ISO} shop {BALANCED}",
    "Envoy": ENVOY + '- 0 800 5 4 "{c},10.0.0.1" "A/1" "a-{port}" "shop.test" "10.0.0.5:80"',
    "Istio": ENVOY + '- via_upstream - "-" 0 800 5 4 "{c}" "A/1" "a" "shop" "10.0.0.5:80" inbound|80|| - - - - default',
}


def caddy(c, port, m, u, s):
    request = {"remote_ip": "10.0.0.1", "client_ip": c, "method": m, "uri": u, "headers": {"Accept": ["*/*"]}}
    return {"ts": S, "request": request, "user_id": "", "status": s, "resp_headers": {"Date": [ISO], "Type": ["a"]}}


def older_caddy(c, port, m, u, s):
    host = f"[{c}]" if ":" in c else c
    return {"ts": S, "request": {"remote_addr": f"{host}:{port}", "method": m, "uri": u}, "status": s}


def cloudflare(c, port, m, u, s):
    request = {"ClientRequestMethod": m, "ClientRequestPath": u.partition("?")[0], "ClientRequestURI": u}
    times = {"EdgeEndTimestamp": (MS + 5) * 10**6, "EdgeStartTimestamp": MS * 10**6}
    return {"ClientIP": c, "EdgeResponseStatus": s} | request | times


def nginx_line(c, port, m, u, s):
    return {"time_local": CLF[1:-1], "remote_addr": c, "request": f"{m} {u} HTTP/1.1", "status": str(s)}


def nginx_parts(c, port, m, u, s):
    path, _, query = u.partition("?")
    return {"time_iso8601": ISO, "remote_addr": c, "request_method": m, "uri": path, "args": query, "status": s}


OBJECTS = {each.__name__: each for each in (caddy, older_caddy, cloudflare, nginx_line, nginx_parts)}
REQUESTS = [
    {"c": "192.0.2.1", "port": 4001, "m": "GET", "u": "/p/5?ref=a&x=%20", "s": 200},
    {"c": "2001:db8::1", "port": 4002, "m": "POST", "u": "/recs?n=3", "s": 200},
    {"c": "192.0.2.1", "port": 4003, "m": "GET", "u": "/p/9", "s": 404},
    {"c": "2001:db8::1", "port": 4004, "m": "GET", "u": "/p/6", "s": 200},
]


def log_of(server):
    if server in TEXT:
        return "".join(TEXT[server].format(**request) + "\n" for request in REQUESTS)
    return lines(*(OBJECTS[server](**request) for request in REQUESTS))


@pytest.mark.parametrize("server", [*TEXT, *OBJECTS])
def test_the_views_in_a_server_s_log(server):
    found = read(log_of(server), item="/p/{item}")
    assert found.events == [(MS, IMPRESSION, 1, "192.0.2.1", 5), (MS, IMPRESSION, 1, "2001:db8::1", 6)]
    assert not found.log.damage.count


@pytest.mark.parametrize("server", [*TEXT, *OBJECTS])
def test_every_request_keeps_its_method_and_query(server):
    file = DataFile(write(log_of(server)), Wanted(WEB_COLUMNS, ["time", "path"], {}), "utf-8")
    (cells,) = file.read(file.columns(), Damage().add)
    fields = cells.fields | whole_requests(cells.fields)
    urls = [url.removeprefix("https://shop.test:443") for url in fields["path"].to_pylist()]
    assert list(zip(fields["method"].to_pylist(), urls, strict=True)) == [(each["m"], each["u"]) for each in REQUESTS]


def test_bytes_that_a_server_has_escaped_are_those_of_the_url():
    paths = [r"/p/caf\xC3\xA9", r"/p/a\"b", r"/p/a\\"]
    content = "".join(TEXT["nginx"].format(c="192.0.2.1", m="GET", u=path, s=200) + "\n" for path in paths)
    assert [event[4] for event in events(content, item="/p/{item}")] == ["café", 'a"b', "a\\"]


def test_envoy_s_own_messages_and_plain_connections_are_no_damage():
    others = "[2024-03-31 14:05:00.001][1][info][main] starting\n" * 9 + f'[{ISO}] "- - -" 0 UF 0 0 1 - "-" "-"\n'
    found = read(others + log_of("Envoy") + "cut off\n", item="/p/{item}")
    assert (len(found.events), [line for _, line, _ in found.log.damage.first]) == (2, [15])
