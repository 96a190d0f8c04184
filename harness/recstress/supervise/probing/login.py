"""Getting a target's token, and a new one before it expires. The supervisor does this, so no send loop waits for it."""

import base64
import json
import math
import os
import re
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote_plus, urlencode

from recstress.children import Child
from recstress.errors import Refusal
from recstress.protocols.codec import parse
from recstress.protocols.http.replies import Finder
from recstress.protocols.http.templates import as_text
from recstress.scenario.expressions import HEADER
from recstress.scenario.targets import Target
from recstress.secret import Secrets, check_length
from recstress.transport.address import merge_headers
from recstress.transport.single_request import MOST_BYTES, Client, Fetched, NotYet, fixed_headers, path_on

_COMMAND_SECONDS = 60
_LEAST_PAUSE = 0.05
_LONGEST_RETRY = 1.0
_SAID_BYTES = 2000


class _Given(NamedTuple):
    """What a login gave."""

    token: object  # whatever was found at the token's place
    content: Any  # all of its JSON, if it had any


def _check_size(data: bytes, what: str) -> None:
    if len(data) > MOST_BYTES:
        raise Refusal(f"{what} is larger than {MOST_BYTES >> 20} MiB, which is too much for a token")


def _json_in(data: bytes) -> Any:
    content, _ = parse(data)
    return content


def _printed(process: "subprocess.Popen[bytes]") -> tuple[bytes, bytes]:
    """A command's output and the end of its errors, once it has ended. Raises TimeoutExpired."""
    assert process.stdout and process.stderr
    limit = time.monotonic() + _COMMAND_SECONDS
    out = err = b""
    with process.stdout, process.stderr, selectors.DefaultSelector() as pipes:
        for pipe in (process.stdout, process.stderr):
            pipes.register(pipe, selectors.EVENT_READ)
        while pipes.get_map():
            left = limit - time.monotonic()
            if left <= 0:
                raise subprocess.TimeoutExpired(process.args, _COMMAND_SECONDS)
            for key, _ in pipes.select(left):
                data = os.read(key.fd, 2**16)
                if not data:
                    pipes.unregister(key.fileobj)
                elif key.fileobj is process.stderr:
                    err = (err + data)[-_SAID_BYTES:]
                else:
                    out += data
            _check_size(out, "what its command prints")
    process.wait(max(limit - time.monotonic(), 0))
    return out, err


def _refusal_for(reply: Fetched) -> Refusal:
    said = f"it got HTTP {reply.status}"
    content = _json_in(reply.body)
    if isinstance(content, dict) and isinstance(content.get("error"), str):
        said += f" ({content['error']:.60})"
    return NotYet(said) if reply.status >= 500 or reply.status in (404, 429) else Refusal(said)


class Tokens:
    """A login by request goes through `client`, to the login's own url or else the target's."""

    def __init__(self, target: Target, client: Client, folder: str, secrets: Secrets) -> None:
        assert target.login
        self._target = target
        self._login = target.login
        self._folder = folder
        self._secrets = secrets
        self._client = client
        self._ending = threading.Event()
        self._failure = "it took too long"
        self._lapsed = False
        self.renew_at = self.expires_at = math.inf
        self.token = ""

    def first(self) -> None:
        """Before any message has gone, when no lapse can have done harm."""
        self.expires_at = math.inf
        self._renew()

    def _renew(self) -> None:
        """The next is due when half of its time is over."""
        start = time.monotonic()
        try:
            token, content = self._by_command() if self._login.command else self._by_request()
            if not isinstance(token, str) or not re.fullmatch(r"[ -~]+", token):
                keys = f"; it has {', '.join(content):.200}" if isinstance(content, dict) else ""
                raise Refusal(f'its reply has no token at "{self._login.token}"{keys}')
            check_length(token, "its token")
            self._secrets.add_token(token, self._target.name)
            lifetime = self._lifetime(token, content)
            if lifetime <= 0:
                raise Refusal("its token has expired already; check this machine's clock, or set lifetime")
        except Refusal as refusal:
            raise type(refusal)(self._secrets.mask(f"the login failed: {refusal}")) from None
        self._lapsed |= time.monotonic() > self.expires_at
        self.token = token
        self.expires_at = start + lifetime
        self.renew_at = start + lifetime / 2

    def _lifetime(self, token: str, content: Any) -> float:
        """As the scenario says, or else the reply, or else the token itself if it is a JWT."""
        if self._login.lifetime:
            return self._login.lifetime
        with suppress(ValueError, TypeError):
            seconds = float(Finder(self._login.expires_in).find(b"", content))
            if math.isfinite(seconds):
                return seconds - time.time() if seconds > 1e9 else seconds  # so large a number is a moment
        with suppress(ValueError, TypeError, LookupError):
            claims = _json_in(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
            return float(claims["exp"]) - time.time()
        return math.inf

    def _by_command(self) -> _Given:
        """It prints the token alone, or JSON like a reply."""
        words = [self._secrets.expand(word.replace("{python}", sys.executable)) for word in self._login.command]
        child = Child(words, cwd=self._folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            out, err = _printed(child.process)
        except subprocess.TimeoutExpired:
            raise Refusal(f"its command did not end within {_COMMAND_SECONDS} s") from None
        finally:
            child.stop()
        if status := child.process.returncode:
            said = self._secrets.mask(err.decode(errors="replace").strip())[-300:]
            ended = f"its command ended with status {status}"
            raise Refusal(f"{ended}: {said}" if said else ended)
        content = _json_in(out)
        if isinstance(content, dict):
            return _Given(Finder(self._login.token).find(b"", content), content)
        return _Given(out.decode(errors="replace").strip(), None)

    def _expanded(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._expanded(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._expanded, value))
        return self._secrets.expand(value) if isinstance(value, str) else value

    def _encoded(self, pairs: dict[str, Any]) -> str:
        return urlencode({name: as_text(value) for name, value in self._expanded(pairs).items()})

    def _headers_and_body(self) -> tuple[dict[str, str], bytes | None]:
        login = self._login
        form = login.form
        headers = {"Accept": "application/json"}
        if login.client_id:
            grant: dict[str, Any] = {"grant_type": "client_credentials"}
            if login.scope:
                grant["scope"] = login.scope
            form = grant | (form or {})
            if login.client_auth == "body":
                form |= {"client_id": login.client_id, "client_secret": login.client_secret or ""}
            else:
                pair = ":".join(map(quote_plus, self._expanded([login.client_id, login.client_secret])))
                headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        if form is not None:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            return headers, self._encoded(form).encode()
        if login.body is not None:
            headers["Content-Type"] = "application/json"
            return headers, json.dumps(self._expanded(login.body)).encode()
        return headers, None

    def _by_request(self) -> _Given:
        login = self._login
        headers, body = self._headers_and_body()
        shared = fixed_headers(self._target.headers) if login.path else {}  # a provider elsewhere gets none of them
        headers = merge_headers(self._expanded(shared), headers, self._expanded(login.headers))
        path = path_on(self._client.address, self._expanded(login.path or ""), self._encoded(login.query))
        reply = self._client.fetch(login.method, path, headers, body)
        if reply.status >= 300:
            raise _refusal_for(reply)
        if not login.token.startswith(HEADER):
            _check_size(reply.body, "its reply")
        content = _json_in(reply.body)
        return _Given(Finder(login.token).find(reply.head, content), content)

    def keep_fresh(self, tell: Callable[[str], None]) -> None:
        """In the background, until `stop`. `tell` gets each new token."""
        tell(self.token)
        threading.Thread(target=self._renew_when_due, args=[tell], daemon=True).start()

    def _renew_when_due(self, tell: Callable[[str], None]) -> None:
        while True:
            pause = max(self.renew_at - time.monotonic(), _LEAST_PAUSE)
            if self._ending.wait(min(pause, threading.TIMEOUT_MAX)):
                return
            try:
                self._renew()
            except Refusal as refusal:
                self._failure = str(refusal)
                left = abs(self.expires_at - time.monotonic())
                self.renew_at = time.monotonic() + min(left / 4, _LONGEST_RETRY)
            else:
                if not self._ending.is_set():
                    tell(self.token)

    def stop(self) -> None:
        self._ending.set()

    def trouble(self) -> str | None:
        if self._lapsed or time.monotonic() > self.expires_at:
            return f"the token for {self._target.name} expired before a new one could be had ({self._failure})"
        return None
