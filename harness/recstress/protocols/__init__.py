"""Codecs. Each protocol in `scenario.targets.PROTOCOLS` is a file of that name here, which defines CODEC."""

from importlib import import_module

from recstress.protocols.codec import Codec, Peer


def codec_for(peer: Peer) -> Codec:
    codec: type[Codec] = import_module(f"{__name__}.{peer.target.protocol}").CODEC
    return codec(peer)
