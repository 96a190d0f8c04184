"""What must succeed before a target is sent anything: its login, its `ready` check, and gRPC's reflection."""

from collections.abc import Callable
from functools import cached_property
from time import monotonic

from recstress.errors import Refusal
from recstress.protocols.grpc.probing import check_health, descriptors_by_reflection, needs_reflection
from recstress.scenario.targets import TOKEN, Target
from recstress.secret import Secrets
from recstress.supervise.probing.login import Tokens
from recstress.supervise.probing.probe import Probe
from recstress.supervise.servers.group import Servers
from recstress.transport.address import Address
from recstress.transport.single_request import Client, NotYet, fixed_headers, path_on, require_success
from recstress.transport.tls import tls_context


def needs_admission(target: Target) -> bool:
    return bool(target.login or target.ready or needs_reflection(target))


class Admission:
    """The supervisor sends these itself, since a worker cannot be prepared without the token and the descriptors."""

    def __init__(
        self, target: Target, url: str, authority: str | None, servers: Servers, folder: str, secrets: Secrets
    ) -> None:
        self._target = target
        self._url = url
        self._authority = authority
        self._secrets = secrets
        self._may_be_starting = bool(target.ready or target.command or servers.services)
        self.descriptors = b""
        self.tokens: Tokens | None = None
        if target.login:
            client = self._provider(servers.fill(target.login.url)) if target.login.url else self._own
            self.tokens = Tokens(target, client, folder, secrets)

    def _client(self, url: str, http2: bool, tls_name: str | None = None) -> Client:
        address = Address.parse(url, self._secrets, tls_name)
        return Client(address, tls_context(self._target, self._authority, http2), http2)

    def _provider(self, url: str) -> Client:
        """It may have a public certificate though the target has not."""
        client = self._client(url, http2=False)
        client.tls.load_default_certs()
        return client

    @cached_property
    def _own(self) -> Client:
        return self._client(self._url, self._target.speaks_http2, self._target.tls_name)

    def wait(self, probe: Probe, tell: Callable[[str], None]) -> None:
        """Until all of it succeeds. `tell` gets the reason for each failure on the way."""
        target = self._target
        for _ in probe.tries(target.ready_within if self._may_be_starting else 0):
            try:
                return self._try()
            except Refusal as refusal:
                reason = str(refusal)
                may_pass = isinstance(refusal, NotYet)
            # Outside the handler, so that no error is chained to the one that is not masked.
            probe.watch()  # a server that has ended says more than the request that it left unanswered
            tell(self._secrets.mask(reason))
            if not may_pass:
                raise self._refusal(reason)
        if self._may_be_starting:
            reason = f"not ready within {target.ready_within:g} s: {reason}"
        raise self._refusal(reason)

    def why_not_ready(self) -> str | None:
        """None if its `ready` check passes now, or if it has none."""
        try:
            if self._target.ready:
                self._check_ready(self._target.ready)
        except Refusal as refusal:
            return self._secrets.mask(str(refusal))
        return None

    def _refusal(self, reason: str) -> Refusal:
        return Refusal(self._secrets.mask(f"target {self._target.name}: {reason}"))

    def _try(self) -> None:
        target = self._target
        if self.tokens and (not self.tokens.token or monotonic() > self.tokens.renew_at):
            self.tokens.first()
        if target.ready:
            self._check_ready(target.ready)
        if needs_reflection(target):
            self.descriptors = descriptors_by_reflection(target, self._own, self._headers())

    def _check_ready(self, ready: str) -> None:
        client = self._own
        headers = self._headers()
        if self._target.traits.has_grpc_framing:
            check_health(client, ready, headers)
        else:
            path = path_on(client.address, self._secrets.expand(ready))
            require_success(client.fetch("GET", path, headers, None), ready)

    def _headers(self) -> dict[str, str]:
        expand = self._secrets.expand
        headers = {name: expand(text) for name, text in fixed_headers(self._target.headers).items()}
        if self.tokens:
            for name, text in self._target.token_headers.items():
                headers[name] = expand(text).replace(TOKEN, self.tokens.token)
        return headers
