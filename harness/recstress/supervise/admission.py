"""What must succeed before a target is sent anything: its login, and its `ready` path."""

from collections.abc import Iterator
from time import monotonic, sleep

from recstress.errors import Refusal
from recstress.protocols.address import Address
from recstress.protocols.tls import tls_context
from recstress.scenario.targets import TOKEN, Target
from recstress.secret import Secrets
from recstress.supervise.fetch import NotYet, fetch, is_fixed, path_on
from recstress.supervise.login import Tokens
from recstress.supervise.servers import Servers

_PAUSE = 0.1


class Admission:
    def __init__(
        self, target: Target, url: str, authority: str | None, servers: Servers, folder: str, secrets: Secrets
    ) -> None:
        self._target, self._url, self._secrets, self._servers = target, url, secrets, servers
        self._tls, self.tokens = tls_context(target, authority), None
        if login := target.login:
            tls = tls_context(target, authority)
            if login.url:  # a provider elsewhere may have a public certificate though the target has not
                tls.load_default_certs()
            self.tokens = Tokens(target, servers.fill(login.url) if login.url else url, tls, folder, secrets)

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
        if target.ready:
            address = Address.parse(self._url, self._secrets)
            headers = {name: expand(text) for name, text in target.headers.items() if is_fixed(text)}
            if tokens:
                headers |= {
                    name: expand(text).replace(TOKEN, tokens.token) for name, text in target.token_headers.items()
                }
            status = fetch(address, self._tls, "GET", path_on(address, expand(target.ready)), headers, None).status
            if status // 100 != 2:
                raise NotYet(f"{target.ready} answered HTTP {status}")
