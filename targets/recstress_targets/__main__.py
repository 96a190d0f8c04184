"""How a run starts a reference recommender: `python -m recstress_targets ALGORITHM PORT SEED BEHAVIOUR_JSON`."""

import json
import socket
import sys

from recstress_targets.server import serve
from recstress_targets.struggle import Behaviour

algorithm, port, seed, behaviour = sys.argv[1:]
listener = socket.socket()
listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
# Bound here, but uvicorn listens only once it can answer: an accepted connection is the sign of readiness.
listener.bind(("127.0.0.1", int(port)))
serve(algorithm, listener, Behaviour(**json.loads(behaviour)), int(seed))
