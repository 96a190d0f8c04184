"""A shop that learns from views and counts what it is sent, for `Mock`; and a plain log for it."""

import json
import random
import zlib
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from support.servers import http

RECOMMEND = {"path": "/recs?user={user}", "items": "items"}
IMPRESSION = {"path": "/views", "json": {"user": "{user}", "item": "{item}"}}


def write_views(path="views.csv", users=400, views=5, name="u{}"):
    """Each user walks up the catalogue from a random item, so the next few items are the right list."""
    dice, rows = random.Random(1), []
    for user in range(users):
        start, item = dice.randrange(3000), dice.randrange(300)
        rows += [(1_767_225_600 + start + 20 * n, name.format(user), f"sku-{item + n}") for n in range(views)]
    Path(path).write_text("time,user,item\n" + "".join(f"{time},{user},{item}\n" for time, user, item in sorted(rows)))
    return str(path)


def listing(items, status=200):
    return http(json.dumps({"items": items}).encode(), status)


def target_at(server, **keys):
    return {"name": "t", "url": server.url, "protocol": "http", "recommend": RECOMMEND, "impression": IMPRESSION} | keys


class Learner:
    def __init__(self):
        self.last, self.counts, self.heard = {}, Counter(), []

    def __call__(self, request):
        url = urlsplit(request.path)
        self.counts[url.path] += 1
        if url.path == "/views":
            view = json.loads(request.body)
            self.last[view["user"]] = int(view["item"].removeprefix("sku-"))
            self.heard.append((view["user"], "view"))
            return http(b"")
        user = dict(parse_qsl(url.query))["user"]
        self.heard.append((user, "request"))
        return listing(self.items(user))

    def items(self, user):
        return [f"sku-{self.last.get(user, zlib.crc32(user.encode()) % 300) + step}" for step in range(1, 7)]
