"""Our framing against the library h2 as the server, with the bytes cut up anyhow."""

import struct

import h2.config
import h2.connection
import h2.events
import h2.settings
import hpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recstress.transport.http2 import header_blocks
from recstress.transport.http2.messages import framer, unframe, unpack_grpc
from recstress.transport.http2.streams import Session, Stream
from recstress.transport.request import Head

Setting = h2.settings.SettingCodes


class Asked(Stream):
    outcome = None

    def _end(self, outcome):
        assert self.outcome is None
        self.outcome = outcome

    def complete(self, reply, body, trailers):
        self._end((reply.status, body, trailers and trailers.grpc_status))

    def fail(self, reason):
        self._end(reason)

    def turn_away(self, in_order):
        self._end("turned away")


class Pair:
    """The server echoes each body, and h2 raises on any breach of the protocol or of its windows."""

    def __init__(self, settings=None, cut=2**20, padding=None, trailers=False, most=2**20, silent=False):
        self.server = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        self.server.initiate_connection()
        self.server.update_settings(settings or {})
        self.session, self.cut, self.padding, self.trailers, self.silent = Session(most), cut, padding, trailers, silent
        self.headers, self.bodies, self.resets = {}, {}, []
        self.exchange()

    def ask(self, body=None, headers=()):
        head = Head("POST", (("Host", "shop.test"), ("Connection", "close"), *headers))
        self.session.request(asked := Asked(), *framer(False, False)((head, b"/a?b", body), b"00-trace"))
        return asked

    def exchange(self):
        while True:
            up, self.session.out = b"".join(self.session.out), []
            for event in self.server.receive_data(up):
                self._serve(event)
            if not (down := self.server.data_to_send()) and not up:
                return
            for start in range(0, len(down), self.cut):
                self.session.receive(down[start : start + self.cut])

    def _serve(self, event):
        server, number = self.server, getattr(event, "stream_id", 0)
        if isinstance(event, h2.events.RequestReceived):
            self.headers[number], self.bodies[number] = dict(event.headers), b""
        elif isinstance(event, h2.events.DataReceived):
            self.bodies[number] += event.data
            server.acknowledge_received_data(event.flow_controlled_length, number)
        elif isinstance(event, h2.events.StreamReset):
            self.resets.append(number)
        elif isinstance(event, h2.events.StreamEnded) and not self.silent:
            server.send_headers(number, [(":status", "103")])
            server.send_headers(number, [(":status", "200"), ("x-long", self.headers[number].get(b"x-long", b""))])
            for start in range(0, len(body := self.bodies[number]), 16_000):
                server.send_data(number, body[start : start + 16_000], pad_length=self.padding)
            server.ping(b"12345678")
            server.send_headers(number, [("grpc-status", "5")], True) if self.trailers else server.end_stream(number)


@given(
    sizes=st.lists(st.sampled_from([0, 1, 100, 16_384, 16_385, 70_000]), min_size=1, max_size=6),
    window=st.sampled_from([1000, 65_535, 2**20]),
    frame=st.sampled_from([2**14, 2**20]),
    table=st.sampled_from([0, 4096]),
    header=st.sampled_from([0, 126, 127, 300, 40_000]),
    cut=st.sampled_from([61, 1000, 2**20]),
    padding=st.none() | st.integers(0, 255),
    trailers=st.booleans(),
)
def test_every_request_gets_its_own_reply(sizes, window, frame, table, header, cut, padding, trailers):
    settings = {Setting.INITIAL_WINDOW_SIZE: window, Setting.MAX_FRAME_SIZE: frame, Setting.HEADER_TABLE_SIZE: table}
    pair = Pair(settings, cut, padding, trailers)
    bodies = [bytes([place]) * size for place, size in enumerate(sizes)]
    asked = [pair.ask(body, [("X-Long", "a" * header)]) for body in bodies]
    pair.exchange()
    assert [each.outcome for each in asked] == [(200, body, 5 if trailers else None) for body in bodies]
    assert not pair.session.streams
    seen = pair.headers[1]
    assert (seen[b":authority"], seen[b":path"], seen[b"traceparent"]) == (b"shop.test", b"/a?b", b"00-trace")
    assert len(seen[b"x-long"]) == header


def test_a_goaway_turns_away_only_what_the_server_has_not_taken():
    pair = Pair(silent=True)
    taken, left = pair.ask(), pair.ask()
    pair.exchange()
    pair.session.receive(struct.pack(">IBIII", 8 << 8 | 7, 0, 0, taken.number, 0))
    assert (taken.outcome, left.outcome, pair.session.retiring) == (None, "turned away", True)
    pair.session.end("closed")
    assert taken.outcome == "closed"


def test_resets_a_cut_and_a_reply_that_is_too_large():
    pair = Pair(silent=True, most=1000)
    reset, refused, large, cut, unanswered = (pair.ask() for _ in range(5))
    pair.exchange()
    pair.server.reset_stream(reset.number, 2)
    pair.server.reset_stream(refused.number, 7)
    for each, size in ((large, 1001), (cut, 10)):
        pair.server.send_headers(each.number, [(":status", "200")])
        pair.server.send_data(each.number, b"x" * size)
    pair.exchange()
    pair.session.end("closed")
    outcomes = [each.outcome for each in (reset, refused, large, cut, unanswered)]
    assert outcomes == ["reset", "stream_refused", "too_large", "truncated", "closed"]
    assert pair.resets == [large.number]


frames = st.tuples(st.integers(0, 11), st.integers(0, 63), st.sampled_from([0, 1, 3, 5]), st.binary(max_size=12))


@given(st.lists(frames, max_size=6))
def test_any_frames_give_each_request_one_outcome(frames):
    pair = Pair(silent=True)
    asked = [pair.ask(), pair.ask(b"x" * 70_000)]
    try:
        for kind, flags, number, payload in frames:
            pair.session.receive(struct.pack(">IBI", len(payload) << 8 | kind, flags, number) + payload)
    except ValueError:
        pass
    pair.session.end("bad_http")
    assert all(each.outcome for each in asked)


def test_a_reply_in_http1_is_no_frame():
    with pytest.raises(ValueError, match="no frame"):
        Session(1000).receive(b"HTTP/1.1 400 Bad Request\r\n\r\n")


@given(st.lists(st.tuples(st.sampled_from([b"date", b"x-id", b":status"]), st.binary(max_size=300))), st.booleans())
def test_a_header_block_reads_as_hpack_wrote_it(pairs, huffman):
    encoder = hpack.Encoder()
    encoder.header_table_size = 0
    assert header_blocks.decode(encoder.encode(pairs, huffman)) == pairs


def test_a_grpc_message_has_its_length_before_it():
    framed = framer(True, True)((Head("POST", (("Host", "h"),)), b"/s.S/M", b"abc"), b"")
    assert framed[1] == b"\0\0\0\0\3abc"
    assert unframe(framed, True) == (b"POST /s.S/M HTTP/2\r\nhost: h", b"abc")
    head, fine = (header_blocks.Block(b"", status, None, False, code) for status, code in ((200, None), (0, 0)))
    found = [unpack_grpc(head, body, fine, 99) for body in (framed[1], framed[1][:-1], framed[1] * 2, b"")]
    assert found == [(200, b"abc"), "truncated", "bad_http", "empty_body"]
    assert unpack_grpc(head, framed[1], None, 99) == "bad_http"
