"""Real curl, and the scenario that `init --from-curl` writes, give a server the same request."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from itertools import cycle
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote_plus

import pytest

from support.commands import cli
from support.servers import http

pytestmark = pytest.mark.skipif(not shutil.which("curl") or not shutil.which("bash"), reason="it needs curl and bash")
JSON = "-H 'Content-Type: application/json'"
UUID = "0b9c1d2e-3f40-4a5b-8c6d-7e8f9a0b1c2d"
SHELL = {"USER_ID": "17", "TOP": "12", "API_KEY": "hunter-9", "OUTPUT_OF_ECHO": "hunter-8"}


class Pasted(NamedTuple):
    command: str  # in which the user is 17, and the item 41
    placeholders: str = ""
    secrets: dict[str, str] = {}
    said: tuple[str, ...] = ()


COMMANDS = {
    "Chrome, with brackets": Pasted(
        r"""curl 'URL/recs?user_id=17&filter\[colour\]=red&page\[size\]=20&where=\{%22a%22:1\}' \
  -H 'accept: application/json' -H 'sec-ch-ua: "A";v="1"' -H 'priority: u=1, i' \
  -b 'a=1; sid=hunter-1' -H 'if-none-match: W/"1"' \
  -H 'traceparent: 00-11111111111111111111111111111111-2222222222222222-01'""",
        "limit user",
        {"TARGET_COOKIE": "a=1; sid=hunter-1"},
        ("if-none-match is left out", "traceparent is left out"),
    ),
    "Chrome, with GraphQL and null": Pasted(
        r"""curl 'URL/graphql' -H 'content-type: application/json' --data-raw $'{"operationName":null,"""
        r""""variables":{"userId":"17","q":"it\'s {new}\u0021"},"query":"query($userId: ID\u0021){recs{item}}"}'""",
        "user",
    ),
    "Firefox": Pasted(
        "curl 'URL/api/items/41/similar' --compressed -X POST -H 'User-Agent: Mozilla/5.0' -H 'Accept: */*' "
        "-H 'Accept-Encoding: gzip, deflate, br, zstd' -H 'Content-Type: text/plain;charset=UTF-8' -H 'TE: trailers' "
        """-H 'Connection: keep-alive' -H 'X-CSRF-Token: hunter-1' --data-raw '{"count":3,"tags":["é","b"]}'""",
        "item limit",
        {"TARGET_CSRF_TOKEN": "hunter-1"},
        ("--compressed is left out", "Accept-Encoding is left out"),
    ),
    "Postman, with no body": Pasted("curl --location 'URL/users/17/recs' --data ''", "user", said=("--location is",)),
    "Postman, with a form": Pasted(
        "curl --location --request POST 'URL/recs' \\\n--header 'Authorization: Bearer hunter-1' \\\n"
        "--data-urlencode 'user=17' \\\n--data-urlencode 'q=a b&c' \\\n--data-urlencode 'client_secret=hunter 2'",
        "user",
        {"TARGET_TOKEN": "hunter-1", "TARGET_CLIENT_SECRET": "hunter 2"},
    ),
    "a version in the path": Pasted("curl 'URL/api/products/v2/top10/users/me?user_id=17'", "user"),
    "names twice, and a limit": Pasted("curl 'URL/recs?user_id=17&seen=1&seen=2&f=a,b&debug&n=50'", "limit user"),
    "a form with a name twice": Pasted("curl URL/recs -d uid=17 -d tag=a -d tag=b%20c", "user"),
    "variables in a body": Pasted(
        f'curl -sSX POST URL/recs {JSON} -d "{{\\"user_id\\": $USER_ID, \\"k\\": 10, \\"depth\\": ${{TOP:-5}}}}"',
        "limit user",
        said=("Set TOP in the environment",),
    ),
    "names that only sound secret": Pasted(
        f"""curl URL/recs {JSON} -d '{{"image": {{"size": 300}}, "user_id": 17, "max_tokens": 10, "author_id": 5, """
        f""""session_length": 3, "page_token": "a1", "sort_key": "score", "model_id": "{UUID}", "product": "app"}}'""",
        "user",
    ),
    "a filter's key": Pasted(
        f"""curl URL/points/recommend {JSON} -H 'api-key: hunter-1' """
        f"""-d '{{"positive": ["{UUID}"], "filter": {{"must": [{{"key": "colour"}}]}}, "limit": 5}}'""",
        "limit",
        {"TARGET_API_KEY": "hunter-1"},
        ("No id was recognised",),
    ),
    "another user and several items": Pasted(
        """curl URL/rank --json '{"user": {"id": 17}, "seller": {"user_id": 3}, "rows": [{"sku": 1}, {"sku": 2}]}'""",
        "user",
    ),
    "a manual, with a here-document": Pasted(
        '# Ask for a list\ncurl -X POST \\\n  -H "Authorization: Bearer $(echo "hunter-8")" \\\n'
        '  -H "Content-Type: application/json; charset=utf-8" "URL/v2/users/$USER_ID:predict?key=$API_KEY" '
        '--data @- <<EOF | cat\n{\n  "pageSize": 8,\n  "note": "\\$5 {{each}}"\n}\nEOF\n',
        "limit user",
    ),
    "a query from data": Pasted(
        "curl -G -u ann:hunter-1 --http2 -m 9 URL/recs -d user=17 --data-urlencode 'q=50% off' > /dev/null 2>&1",
        "user",
        {"TARGET_USER": "ann", "TARGET_PASSWORD": "hunter-1"},
        ("--http2 is left out", "-m is left out"),
    ),
    "JSON without its type": Pasted("""curl URL/recs -d '{"item_id": 41}'""", "item", said=("type of a form",)),
    "NDJSON from a file": Pasted(
        "curl -X GET URL/_msearch -H 'Content-Type: application/x-ndjson' --data-binary @lines", "limit user"
    ),
    "Chrome, with a multipart form": Pasted(
        "curl URL/recs -H 'content-type: multipart/form-data; boundary=--x' "
        r"""--data-raw $'----x\r\nContent-Disposition: form-data; name="token"\r\n\r\nhunter 1\r\n----x--\r\n'""",
        secrets={"TARGET_TOKEN": "hunter 1"},
    ),
    "XML": Pasted(
        "curl URL/recs -H 'Content-Type: text/xml' -d '<ask><password>hunter-1</password><n>{n}</n></ask>'",
        secrets={"TARGET_PASSWORD": "hunter-1"},
    ),
}


def meaning(request, left_out):
    """JSON may differ in its spaces, and a URL in what it escapes without need."""
    headers = {name: value for name, value in request.headers.items() if name not in left_out}
    body = request.body.decode()
    if body.startswith("{"):
        pieces = body.split("\n") if "ndjson" in headers["content-type"] else [body]
        body = [json.loads(piece) if piece else piece for piece in pieces]
    elif "form" in headers.get("content-type", ""):
        body = list(map(unquote_plus, re.split("([&=,])", body)))
    return request.method, list(map(unquote_plus, re.split("([/?&=,:])", request.path))), headers, body


# Each takes most of a second, so the quick set has every other one.
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] if odd else []) for name, odd in zip(COMMANDS, cycle((0, 1)))]
)
def test_the_scenario_sends_what_curl_sends(name, mock, monkeypatch):
    pasted = COMMANDS[name]
    server = mock(lambda request: http(b'{"items": [{"id": 41}]}'))
    Path("lines").write_text('{"index": "shop"}\n{"size": 4, "query": {"term": {"user_id": 17}}}\n')
    command = pasted.command.replace("URL", server.url)
    subprocess.run(["bash", "-c", command], env={"PATH": os.environ["PATH"], **SHELL}, check=True, capture_output=True)

    said = " ".join(cli("init", "--from-curl", command).stdout.split())
    text = Path("scenario.toml").read_text()
    assert "hunter" not in text + said
    assert set(re.findall(r"TARGET_\w+", text)) == pasted.secrets.keys()
    assert re.findall("became placeholders: (.*?)[.]", said) in ([pasted.placeholders.replace(" ", ", ")], [])
    assert ("became placeholders" in said) == bool(pasted.placeholders)
    assert [part for part in pasted.said if part not in said] == []

    for variable, value in (SHELL | pasted.secrets).items():
        monkeypatch.setenv(variable, value)
    Path("pair.csv").write_text("time,user,item\n2024-03-31 14:05:09,17,41\n")
    Path("scenario.toml").write_text(text + '\n[world]\nusers = "pair.csv"\ncatalogue = "pair.csv"\n')
    cli("check", "scenario.toml", status=None)
    by_curl, by_us = server.seen[0], server.seen[-1]
    assert by_curl is not by_us
    left_out = {"content-length", "accept-encoding", "traceparent", *re.findall(r"header (\S+) is left", said.lower())}
    if "User-Agent" not in command:
        left_out.add("user-agent")
    if "--http2" in command:
        left_out |= {"connection", "upgrade", "http2-settings"}
    assert meaning(by_us, left_out) == meaning(by_curl, left_out)


def target_of(command):
    said = " ".join(cli("init", "--from-curl", command).stdout.split())
    return tomllib.loads(Path("scenario.toml").read_text())["targets"][0], said


@pytest.mark.parametrize(
    ("pasted", "path"),
    [
        ("/users/{user_id}/recs", "/users/{user}/recs"),
        ("/recs/{{userId}}/{{shelf}}", "/recs/{user}/${shelf}"),
        ("/similar/:productId", "/similar/{item}"),
        (f"/products/{UUID}.json", "/products/{item}.json"),
        ("/users/u17/items/B00X4", "/users/{user}/items/{item}"),
        ("/items/user2item/products/top10", "/items/user2item/products/top10"),
        ("/hooks/aB3dE5gH7jK9mN1pQ3sT5vW7/recs", "/hooks/${TARGET_TOKEN}/recs"),
    ],
)
def test_an_id_in_a_path_needs_evidence(pasted, path):
    assert target_of(f"curl 'http://127.0.0.1:1{pasted}'")[0]["recommend"]["path"] == path


def test_a_random_value_that_is_not_clearly_a_secret_is_kept_and_pointed_out():
    target, said = target_of("curl --http2-prior-knowledge 'http://127.0.0.1:1/recs?build=0123456789abcdef0123'")
    assert (target["http2"], target["recommend"]["query"]) == (True, {"build": "0123456789abcdef0123"})
    assert "A random value in the query's build is kept" in said
