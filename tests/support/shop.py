"""A shop's API, for `Mock`: a ranker, GraphQL, a tensor, a feed with a cursor, and tokens that expire."""

import base64
import json
import secrets
import time
import zlib
from collections import Counter
from urllib.parse import parse_qsl, urlsplit

from support.servers import http

CLIENT = ("recstress", "s3cret-of-the-client")


def reply(content, status=200, headers=""):
    return http(json.dumps(content).encode(), status, headers)


def items_for(key, start=0):
    return [{"id": f"sku-{key}-{start + place}"} for place in range(6)]


def _liking(user, item):
    return zlib.crc32(f"{item} {user}".encode())


class Shop:
    """With a `lifetime`, every call needs a token. `served` counts the calls by the first step of their path."""

    def __init__(self, lifetime=None):
        self.lifetime, self.expiries, self.served, self.refused = lifetime, {}, Counter(), 0

    def __call__(self, request):
        url = urlsplit(request.path)
        name, *steps = url.path.strip("/").split("/")
        if name == "oauth":
            return self._token(request)
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if (self.lifetime or name == "private") and self.expiries.get(token, 0) < time.monotonic():
            self.refused += 1
            return reply({"error": f"{token} has expired"}, 401)
        self.served.update([name])
        return getattr(self, name)(steps, dict(parse_qsl(url.query)), json.loads(request.body or "null"))

    def _token(self, request):
        login = "Basic " + base64.b64encode(":".join(CLIENT).encode()).decode()
        if request.headers.get("authorization") != login or b"grant_type=client_credentials" not in request.body:
            return reply({"error": "invalid_client"}, 401)
        lifetime = self.lifetime or 60
        self.expiries[token := secrets.token_urlsafe(24)] = time.monotonic() + lifetime
        return reply({"access_token": token, "token_type": "Bearer", "expires_in": lifetime})

    def feed(self, steps, query, _):
        if "cursor" in query and query["cursor"] != f"after 6 of {steps[0]}":
            return reply({"error": "no such cursor"}, 400)
        start = 6 * ("cursor" in query)
        return reply({"items": items_for(steps[0], start), "next": f"after {start + 6} of {steps[0]}"})

    def similar(self, steps, *_):
        return reply({"items": items_for(steps[0])})

    private = similar

    def rank(self, _, __, body):
        ranked = sorted(set(body["from"]) - set(body["seen"]), key=lambda item: _liking(body["user"], item))
        known = body["country"] in ("DE", "NO")
        return reply(
            {"data": [{"id": item} for item in ranked[:6]], "meta": {"source": "model" if known else "fallback"}}
        )

    def score(self, _, __, body):
        scores = [[_liking(each["user"], each["item"]) % 1000 / 1000] for each in body["instances"]]
        return reply({"predictions": scores}, headers="X-Request-Id: r-1\r\n")

    def clicks(self, _, __, body):
        return reply({}, 202 if body["served_by"] == "r-1" else 400)

    def graphql(self, _, __, body):
        if "{recs(user: $user, first: 6) {id}}" not in body["query"] or not isinstance(body["variables"]["user"], str):
            return reply({"data": None, "errors": [{"message": "bad query"}]})
        return reply({"data": {"recs": items_for(body["variables"]["user"])}})

    def v2(self, steps, _, body):
        if steps[-1] == "ready":
            return reply({})
        (tensor,) = body["inputs"]
        if tensor["shape"] != [1, len(tensor["data"])] or not all(type(item) is int for item in tensor["data"]):
            return reply({"error": "the shape does not fit the data"}, 400)
        data = [sum(tensor["data"]) + place + 1 for place in range(6)]
        return reply({"model_version": "1", "outputs": [{"name": "items", "shape": [1, 6], "data": data}]})
