"""What must succeed before a target is sent anything: its login, its `ready` check, and gRPC's reflection."""

from collections.abc import Iterator
from functools import cached_property
from time import monotonic, sleep

from recstress.errors import Refusal
from recstress.scenario.targets import TOKEN, Target
from recstress.secret import Secrets
from recstress.supervise.probing.login import Tokens
from recstress.supervise.servers.group import Servers
from recstress.taxonomy import status_name
from recstress.transport.address import Address
from recstress.transport.single_request import Client, NotYet, fixed_headers, path_on
from recstress.transport.tls import tls_context

_PAUSE = 0.1
_YES = b"\x08\x01"  # a first field of 1: SERVING in gRPC's health check, and ready in KServe's


def _reflects(target: Target) -> bool:
    return target.protocol == "grpc" and not target.proto


def needs_admission(target: Target) -> bool:
    return bool(target.login or target.ready or _reflects(target))


class Admission:
    def __init__(
        self, target: Target, url: str, authority: str | None, servers: Servers, folder: str, secrets: Secrets
    ) -> None:
        self._target, self._url, self._secrets, self._servers = target, url, secrets, servers
        self._authority, self.tokens, self.descriptors = authority, None, b""
        if login := target.login:
            client = self._client(servers.fill(login.url), False) if login.url else self._own
            if login.url:  # a provider elsewhere may have a public certificate though the target has not
                client.tls.load_default_certs()
            self.tokens = Tokens(target, client, folder, secrets)

    def _client(self, url: str, http2: bool) -> Client:
        return Client(Address.parse(url, self._secrets), tls_context(self._target, self._authority, http2), http2)

    @cached_property
    def _own(self) -> Client:
        return self._client(self._url, self._target.speaks_http2)

    def attempts(self) -> Iterator[str]:
        """Tries until it succeeds or the time is over, and gives the reason for each failure on the way."""
        target = self._target
        patient = target.ready or target.command or self._servers.services
        limit = monotonic() + (target.ready_within if patient else 0)
        while True:
            try:
                return self._try()
            except Refusal as refusal:
                yield self._secrets.mask(str(refusal))
                if not isinstance(refusal, NotYet) or monotonic() > limit:
                    late = f"not ready within {target.ready_within:g} s: " * (
                        isinstance(refusal, NotYet) and bool(patient)
                    )
                    raise Refusal(self._secrets.mask(f"target {target.name}: {late}{refusal}")) from None
            sleep(_PAUSE)

    def _try(self) -> None:
        target, tokens, expand = self._target, self.tokens, self._secrets.expand
        if tokens and (not tokens.token or monotonic() > tokens.renew_at):
            tokens.first()
        if not target.ready and not _reflects(target):
            return
        client = self._own
        headers = {name: expand(text) for name, text in fixed_headers(target.headers).items()}
        if tokens:
            headers |= {name: expand(text).replace(TOKEN, tokens.token) for name, text in target.token_headers.items()}
        if target.ready:
            if grpc := target.protocol == "grpc":
                reply = client.call(target.ready, headers)
            else:
                reply = client.fetch("GET", path_on(client.address, expand(target.ready)), headers, None)
            if reply.status // 100 != 2:
                raise NotYet(f"{target.ready} answered {status_name(reply.status)}")
            if grpc and not reply.body.startswith(_YES):
                raise NotYet(f"{target.ready} answered that it does not serve")
        if _reflects(target):
            from recstress.protocols.grpc.descriptors import reflected

            self.descriptors = reflected(target, client, headers)
