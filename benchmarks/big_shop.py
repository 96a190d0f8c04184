"""A shop of any size with much to analyse: UUIDs, hits, a label, Server-Timing, columns, a fault and a page."""

import json
import random
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import md5
from pathlib import Path

from benchmarks.bench import nginx
from benchmarks.cases import scenario_file
from recstress.children import free_port
from recstress.logs.files.database import literal

_ITEMS, _POPULAR, _LIMIT = 200_000, 2000, 20
_VIEWS_OF_A_USER = 8
_CALLS = {"feed": "/feed/{user}", "similar": "/similar/{item}"}
# The last three digits of the user's or the item's id choose the reply.
_SETTINGS = """
    location = /views {{ return 204; }}
    location ~ ^/(feed|similar)/.*(...)$ {{
        add_header Server-Timing "features;dur=0.$request_length, model;dur=1.$connection_requests";
        alias {folder}/replies/$2;
    }}"""


def write(query: str, path: Path, options: str = "") -> Path:
    """Without `options`, in the format that the file's name says.

    Another process writes it, since the peak memory of this one would count for each command that it starts.
    """
    program = "import duckdb, sys; duckdb.execute(sys.argv[1])"
    copy = f"copy ({query}) to {literal(str(path))} {options}"
    subprocess.run([sys.executable, "-c", program, copy], check=True, stdout=subprocess.DEVNULL)
    return path


def _id(prefix: str, number: str) -> str:
    return f"md5('{prefix}' || ({number}))::uuid::varchar"


def views(count: int) -> str:
    """SQL for a log in which users come, view some items among the views of others, and leave."""
    user = f"n // {_VIEWS_OF_A_USER} + hash(n) % 200"
    item = f"hash(n + 1) % if(n % 2 = 0, {_POPULAR}, {_ITEMS})"
    return f"""
        select timestamp '2024-03-01' + to_milliseconds(20 * n) as time, {_id("user", user)} as user,
            {_id("item", item)} as item
        from range({count}) as numbers(n)"""


def recorded_requests(count: int) -> str:
    """SQL for the same traffic as a gateway would have recorded it."""
    return f"""
        select time, if(posts, 'POST', 'GET') as method, if(posts, '/views', '/feed/' || "user" || '?n=20') as url,
            if(posts, json_object('user', "user", 'item', item)::varchar, '') as body
        from (select *, hash(time) % 2 = 0 as posts from ({views(count)}))"""


def _write_files(folder: Path, count: int) -> None:
    write(views(count), folder / "views.csv")
    users = f"""
        select {_id("user", "n")} as user, 'country ' || hash(n) % 12 as country,
            ['web', 'ios', 'android'][1 + n % 3] as platform, 18 + hash(n + 1) % 60 as age
        from range({count // _VIEWS_OF_A_USER + 200}) as numbers(n)"""
    write(users, folder / "users.csv")
    items = f"""
        select {_id("item", "n")} as item, 'Product ' || n as title, 'shelf ' || hash(n) % 15 as category,
            hash(n + 1) % 20000 / 100 as price
        from range({_ITEMS}) as numbers(n)"""
    write(items, folder / "items.csv")


def _write_replies(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    dice = random.Random(1)
    popular = [str(uuid.UUID(md5(f"item{number}".encode()).hexdigest())) for number in range(_POPULAR)]
    for number in range(16**3):
        data = [{"id": item} for item in dice.sample(popular, _LIMIT)]
        reply = {"data": data, "source": dice.choice(["model", "model", "cache"])}
        (folder / f"{number:03x}").write_text(json.dumps(reply))


@contextmanager
def shop(folder: Path, rate: int, seconds: int) -> Iterator[Path]:
    """Serves it, and gives its scenario. Each view of the log is an impression, and a page of two requests."""
    folder.mkdir(exist_ok=True)
    _write_files(folder, 2 * rate * seconds)
    _write_replies(folder / "replies")
    calls = {
        name: {"path": path, "items": "data[].id", "labels": {"source": "source"}} for name, path in _CALLS.items()
    }
    fault = {"kind": "latency", "latency": "20ms", "share": 0.1, "from": f"{seconds / 3}s", "until": f"{seconds / 2}s"}
    with nginx(folder, free_port(), _SETTINGS.format(folder=folder)) as url:
        target = {
            "name": "shop",
            "url": url,
            "protocol": "http",
            "calls": calls,
            "pages": {"home": {"calls": list(calls)}},
            "impression": {"path": "/views", "json": {"user": "{user}", "item": "{item}"}},
        }
        yield scenario_file(
            folder,
            load={"log": "views.csv", "rate": rate, "duration": f"{seconds}s"},
            world={"catalogue": "items.csv", "users": "users.csv", "limit": _LIMIT},
            targets=[target],
            faults=[fault],
            calm_rate=3000,  # nginx is calm at any rate, so the wait after the load is recstress's own
        )
