"""Codecs. Each protocol in `scenario.protocols.PROTOCOLS` is a folder here, whose codec.py defines CODEC."""

from importlib import import_module

from recstress.protocols.codec import Codec, Peer


def codec_for(peer: Peer) -> Codec:
    codec: type[Codec] = import_module(f"{__name__}.{peer.target.protocol}.codec").CODEC
    return codec(peer)
