"""Codecs. Each protocol in `scenario.targets.PROTOCOLS` is a file of that name here, which defines CODEC."""

from importlib import import_module

from recstress.protocols.address import Address
from recstress.protocols.codec import Codec
from recstress.scenario.targets import Target
from recstress.secret import Secrets


def codec_for(target: Target, address: Address, secrets: Secrets, text_ids: set[str]) -> Codec:
    codec: type[Codec] = import_module(f"{__name__}.{target.protocol}").CODEC
    return codec(target, address, secrets, text_ids)
