"""A log made ready for replay: checked, in time order, and in chunks that a worker reads without pausing."""

import zlib
from collections.abc import Iterator
from typing import IO

import msgspec

from recstress.ids import Id
from recstress.logs.event import Event
from recstress.plan.catalogue import Listing
from recstress.taxonomy import ITEM_UPDATE

CHUNK = 256


class Spooled(msgspec.Struct, array_like=True):
    events: list[Event]
    sites: list[int]
    articles: list[int]


def write_spool(events: Iterator[Event], file: IO[bytes], most_items: int) -> Listing:
    """Returns the catalogue that the log reveals."""
    listing, chunk = Listing(), Spooled([], [], [])
    sites: dict[Id, int] = {}
    codes: dict[Id, int] = {}

    def flush() -> None:
        packed = zlib.compress(msgspec.msgpack.encode(chunk), 1)
        file.write(len(packed).to_bytes(4) + packed)

    for event in events:
        site = sites.setdefault(event.publisher, len(sites))
        code = codes.setdefault(event.item, len(codes)) if event.item else -1
        if len(codes) > most_items:
            raise ValueError(f"more than {most_items:,} different items; replay a part of it")
        if code == len(listing.sites):
            listing.sites.append(site)
            listing.first_ms.append(event.time_ms)
        elif code >= 0 and listing.sites[code] != site:
            listing.sites[code] = -1
        withdrawn = len(listing.withdrawn_ms.get(code, ())) % 2 == 1
        if event.kind == ITEM_UPDATE and withdrawn == event.recommendable:
            listing.withdrawn_ms.setdefault(code, []).append(event.time_ms)
        chunk.events.append(event)
        chunk.sites.append(site)
        chunk.articles.append(code)
        if len(chunk.events) == CHUNK:
            flush()
            chunk = Spooled([], [], [])
    if chunk.events:
        flush()
    file.flush()
    listing.publishers, listing.items, listing.views = list(sites), list(codes), [1] * len(codes)
    return listing


def read_spool(file: IO[bytes]) -> Iterator[Spooled]:
    decode = msgspec.msgpack.Decoder(Spooled).decode
    file.seek(0)
    while size := int.from_bytes(file.read(4)):
        yield decode(zlib.decompress(file.read(size)))
