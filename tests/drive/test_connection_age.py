"""Behind a balancer that spreads connections, a new replica gets load only from connections that are new."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest

from support.grpc_server import GrpcShop
from support.shop import items_for, reply


class Balancer(socketserver.ThreadingTCPServer):
    """Takes the replicas in turn. The second joins once the first has served `before` requests."""

    daemon_threads = True
    request_queue_size = 2048

    def __init__(self, first, second, before=100):
        super().__init__(("127.0.0.1", 0), None)
        self.replicas, self.before, self.turn = [first, second], before, 0
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    @property
    def newcomers_share(self):
        first, second = (len(replica.seen) for replica in self.replicas)
        return second / (first + second - self.before)

    def finish_request(self, client, address):
        if len(self.replicas[0].seen) >= self.before:
            self.turn += 1
        port = int(self.replicas[self.turn % 2].url.rpartition(":")[2])
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for end in select.select(list(other), [], [])[0]:
                    data = end.recv(2**16)
                    if not data:
                        return
                    other[end].sendall(data)

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


def target_behind(balancer, protocol, **more):
    call = {"method": "shop.Recs/Recommend", "json": {"user": "{user}"}, "items": "items[].item_id"}
    if protocol == "http":
        call = {"path": "/{user}", "items": "[].id"}
    return {"name": protocol, "url": f"{protocol}://{balancer.address}", "protocol": protocol, "recommend": call} | more


@pytest.mark.slow
def test_a_replica_that_joins_gets_about_half(run, mock):
    replicas = [mock(lambda request: reply(items_for(request.path))) for _ in range(2)]
    with GrpcShop() as first, GrpcShop() as second, Balancer(first, second) as http2, Balancer(*replicas) as http1:
        targets = [target_behind(*each, connection_age="100ms") for each in ((http1, "http"), (http2, "grpc"))]
        load = {"rate": 400, "duration": "3.5s"}
        records = run(targets=targets, assignment="split", load=load, deadline="3s", calm=False).records
    assert set(records["reason"]) == {"ok"}
    assert min(http1.turn, http2.turn) > 10  # the connections since the second replica joined
    assert 0.25 < http1.newcomers_share < 0.75
    assert 0.25 < http2.newcomers_share < 0.75
