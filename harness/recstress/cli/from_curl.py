"""A scenario whose target is sent what a curl command sends."""

import json
import re
from typing import Any
from urllib.parse import unquote

from recstress.cli.curl_parsing import FORM_TYPE, Curl
from recstress.cli.curl_templates import Templates, with_variables
from recstress.cli.toml_text import toml_lines
from recstress.scenario.read import check
from recstress.secret import VARIABLE

_URL = re.compile(r"(\w+://)?(?:([^/?#]*)@)?([^/?#]*)([^?#]*)\??([^#]*)")
_FORM = re.compile(r"([\w.%\[\]-]+(=[^\n]*)?)?")
# By a pattern for their names, the headers that are left out, and why.
_DROPPED = {
    "content-length|transfer-encoding|connection|te|expect": "recstress frames each message itself",
    "accept-encoding": "recstress asks for gzip, which it can read",
    "if-.*": "a reply of 304 has no list",
    "traceparent|tracestate": "each request gets a trace of its own",
}
_OUTLINE = """\
seed = 1
deadline = "100ms"

[load]
rate = 20  # requests a second
duration = "10s"

# Without these, users and items are made up.
# [world]
# users = "users.csv"
# catalogue = "items.csv"

[[targets]]
{target}

[targets.recommend]
{call}  # a guess; `recstress check` suggests one from the reply
"""


def _headers(pasted: dict[str, str], templates: Templates, notes: list[str]) -> dict[str, str]:
    kept = dict(pasted)
    for pattern, reason in _DROPPED.items():
        for name in filter(re.compile(pattern, re.IGNORECASE).fullmatch, pasted):
            notes.append(f"The header {name} is left out, since {reason}.")
            del kept[name]
    return {name: templates.header(name, value) for name, value in kept.items()}


def _call(curl: Curl, path: str, query: str, templates: Templates, notes: list[str]) -> dict[str, Any]:
    call: dict[str, Any] = {"method": curl.method, "path": templates.path(path)}
    pairs = templates.query(query)
    if isinstance(pairs, str):
        call["path"] += f"?{pairs}"
    elif pairs:
        call["query"] = pairs
    if curl.body is None:
        return call
    types = {name: value for name, value in curl.headers.items() if name.lower() == "content-type"}
    content_type = "".join(types.values())
    if content_type.startswith(FORM_TYPE) and _FORM.fullmatch(curl.body):
        form = templates.form(curl.body)
        call["raw" if isinstance(form, str) else "form"] = form
    else:
        call |= templates.body(curl.body)
    if "json" in call and content_type == FORM_TYPE:
        notes.append("As with curl, the JSON goes with the content type of a form. Set Content-Type if that is a slip.")
    is_implied = ("json" in call and content_type == "application/json") or (
        "form" in call and content_type == FORM_TYPE
    )
    if types and not is_implied:
        call["headers"] = _headers(types, templates, notes)
    if re.search(r'"query": ?"[^"]*\{', curl.body):  # GraphQL
        call["expect"] = "errors == null"
    return call


def _notes(templates: Templates, settings: str) -> list[str]:
    notes = []
    for name in dict.fromkeys(VARIABLE.findall(settings)):
        place = templates.variables.get(name)
        notes.append(f"Set {name} in the environment" + (f": its value stood in {place}." if place else "."))
    for place in dict.fromkeys(templates.doubtful):
        notes.append(f"A random value in {place} is kept. If it is a secret, put ${{NAME}} in its place.")
    if templates.replaced:
        notes.append(f"By their names, these became placeholders: {', '.join(sorted(templates.replaced))}.")
    if not re.search(r"(?<![${])\{(user|item|history)", settings):
        notes.append("No id was recognised, so every request is the same. Put {user} or {item} where the id stands.")
    return notes


def from_curl(curl: Curl) -> tuple[str, list[str]]:
    """A scenario, and notes. What is clearly a secret of the command is in neither."""
    url = _URL.match(curl.url)
    assert url
    scheme, url_login, host, path, query = url.groups(default="")
    templates = Templates()
    notes = list(curl.notes)

    login = templates.login(curl.login or unquote(url_login))
    # The content type goes with the body, so that a call which is added later can have another.
    shared = {name: text for name, text in curl.headers.items() if name.lower() != "content-type" or curl.body is None}
    call = _call(curl, path, query, templates, notes)
    if "limit" in templates.replaced:
        call["limit"] = int(templates.replaced["limit"])
    call["items"] = "items[].id"
    target = {
        "name": "candidate",
        "url": f"{scheme}{login}{with_variables(host)}",
        "protocol": "http",
        "headers": _headers(shared, templates, notes),
        **curl.settings,
    }

    described = target | {"recommend": call}
    check({"targets": [described]}, "--from-curl")
    scenario = _OUTLINE.format(target=toml_lines(target).rstrip(), call=toml_lines(call).rstrip())
    return scenario, _notes(templates, json.dumps(described)) + notes
