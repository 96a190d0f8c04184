"""A busy server goes on counting a stream for a while after it has answered it."""

import struct

from recstress.transport.http2.streams import RESET, SETTINGS, Session, Stream


class Noting(Stream):
    fate = None

    def complete(self, reply, body, trailers):
        self.fate = "answered"

    def fail(self, reason):
        self.fate = reason

    def turn_away(self, in_order):
        self.fate = "goes elsewhere"


def frame(kind, number, payload):
    return struct.pack(">IBI", len(payload) << 8 | kind, 0, number) + payload


def refused(session, stream):
    session.receive(frame(RESET, stream.number, (7).to_bytes(4)))
    return stream.fate, session.limit, session.retiring


def with_streams(count, limit):
    session, streams = Session(1000), [Noting() for _ in range(count)]
    session.receive(frame(SETTINGS, 0, struct.pack(">HI", 3, limit)))
    for stream in streams:
        session.request(stream, b"", None)
    return session, streams


def test_a_full_connection_that_refuses_a_request_takes_one_less_from_then_on():
    session, (first, second) = with_streams(2, limit=2)
    assert refused(session, second) == ("goes elsewhere", 1, False)
    assert refused(session, first) == ("goes elsewhere", 0, True)


def test_a_refusal_on_a_connection_with_room_is_held_against_the_target():
    session, (stream,) = with_streams(1, limit=2)
    assert refused(session, stream) == ("stream_refused", 2, False)
