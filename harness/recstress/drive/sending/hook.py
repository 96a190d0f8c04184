"""`before_send`, from a hook file or a locustfile, which may change each message just before it goes."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from urllib.parse import quote

from recstress.drive.user_code import UserFunction
from recstress.errors import Refusal
from recstress.plan.rows import KIND, TARGET, Row
from recstress.scenario.model import Scenario
from recstress.secret import Secrets, secret_name, typed_secrets
from recstress.taxonomy import KINDS
from recstress.transport.address import URL_SAFE, merge_headers
from recstress.transport.request import Head, Request

_LASTING_SECRETS = 50


@dataclass
class Message:
    """A message about to be sent, as `before_send` sees it. Change any part."""

    target: str
    kind: str
    method: str
    path: str
    headers: dict[str, str]
    body: bytes


Hook = Callable[[Message], None]


class Hooked:
    """Calls the hook, and learns the secrets that it puts into headers."""

    def __init__(self, hook: UserFunction, targets: Container[int], scenario: Scenario, secrets: Secrets) -> None:
        self._hook, self._targets, self._scenario, self._secrets = hook, targets, scenario, secrets
        self._learnt: dict[str, str] = {}
        self._count = 0

    def __call__(self, row: Row, request: Request) -> Request:
        if row[TARGET] not in self._targets:
            return request
        head, path, body = request
        target = self._scenario.targets[row[TARGET]].name
        before = dict(head.headers)
        message = Message(target, KINDS[row[KIND]], head.method, path.decode(), dict(before), body or b"")
        self._hook(message)
        try:
            return self._request_of(message, before)
        except (TypeError, AttributeError):
            raise self._hook.misuse(
                "must leave a message's method, path and headers as text, and its body as bytes"
            ) from None
        except Refusal as refusal:
            raise self._hook.misuse(f"left a message that cannot be sent: {refusal}") from None

    def _request_of(self, message: Message, before: dict[str, str]) -> Request:
        body = b"" + message.body if message.body else None  # which raises for anything but bytes
        for name, value in message.headers.items():
            if value != before.get(name) and value != self._learnt.get(name):
                self._learnt[name] = value
                self._learn(name, value)
        merged = merge_headers(message.headers)
        headers = tuple((name, value) for name, value in merged.items() if name.lower() != "content-length")
        return Head(quote(message.method), headers), quote(message.path, URL_SAFE).encode(), body

    def _learn(self, name: str, value: str) -> None:
        self._count += 1
        if self._count <= _LASTING_SECRETS:
            self._secrets.learn(value, secret_name(name))
        else:
            for secret in typed_secrets(value, secret_name(name)):
                self._secrets.add(secret, passing=True)
