"""A threaded recommender with a ranker behind it: `ranked_shop.py PORT [RANKER]`. Without RANKER, it is the ranker.

If the ranker fails, each user still gets their own items, but in the order in which they were found.
"""

import json
import random
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, build_opener

RANKS_IN_S, TIMEOUT_S, OPEN_S = 0.025, 0.08, 2
OPENER = build_opener(ProxyHandler({}))


class Breaker:
    failures, open_until = 0, 0.0


def ranked(items):
    if time.monotonic() < Breaker.open_until:
        return items
    try:
        with OPENER.open(f"http://{sys.argv[2]}/{','.join(items)}", timeout=TIMEOUT_S) as reply:
            items = json.load(reply)
        Breaker.failures = 0
    except OSError:
        Breaker.failures += 1
        if Breaker.failures >= 10:
            Breaker.open_until = time.monotonic() + OPEN_S
    return items


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_GET(self):
        asked = self.path[1:]
        if len(sys.argv) > 2:
            items = ranked([f"item-{number}" for number in random.Random(asked).sample(range(5000), 8)])
        else:
            time.sleep(RANKS_IN_S)
            items = sorted(asked.split(","))
        body = json.dumps(items).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 1024
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
