"""Reports on their way from a worker to the supervisor, over messages that may be lost."""

import json
import subprocess
import sys

import pytest

# Importing Locust patches the process, so this runs in one of its own.
PROGRAM = """
import json, sys
from types import SimpleNamespace
from recstress.drive.cluster import relay
from recstress.drive.cluster.orders import decode_report
from recstress.records.record import Batch
import gevent
from gevent.event import Event

relay._RESEND_AFTER = 0.05
lose = [tuple(each) for each in json.loads(sys.argv[1])]
handlers, sent, stored, hung_up = {}, [], [], Event()

class Runner:
    register_message = staticmethod(handlers.__setitem__)

    def send_message(self, kind, data, worker=None):
        number = data["number" if kind == relay.REPORT else "count"]
        if kind == relay.REPORT:
            sent.append(number)
        if (kind, number) in lose:
            lose.remove((kind, number))
        else:
            handlers[kind](msg=SimpleNamespace(data=data, node_id="local"))

class Supervisor:
    def send(self, worker, payload):
        if isinstance(report := decode_report(payload), Batch):
            stored.append(report.outcomes.decode())

    def receive(self):
        hung_up.wait()
        raise EOFError

serving, uplink = gevent.spawn(relay.Relay(Runner()).serve, Supervisor()), relay.Uplink(Runner())
gevent.sleep(0)
for name in "abc":
    uplink.send(Batch(name.encode(), b"", b"", b"", b"", []))
with gevent.Timeout(5, False):
    while uplink.backlog:
        gevent.sleep(0.01)
gevent.sleep(3 * relay._RESEND_AFTER)
hung_up.set()
serving.get()
print(json.dumps({"sent": sent, "stored": stored, "backlog": uplink.backlog}))
"""


@pytest.mark.parametrize(
    ("lost", "sent"),
    [
        pytest.param([], [0, 1, 2], id="nothing"),
        pytest.param([["recstress_ack", 3]], [0, 1, 2, 2], id="the last acknowledgement"),
        pytest.param([["recstress_report", 1]], [0, 1, 2, 1, 2], id="a batch"),
    ],
)
def test_what_is_not_acknowledged_is_sent_again_and_stored_once_in_order(lost, sent):
    done = subprocess.run([sys.executable, "-c", PROGRAM, json.dumps(lost)], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"sent": sent, "stored": ["a", "b", "c"], "backlog": 0}
