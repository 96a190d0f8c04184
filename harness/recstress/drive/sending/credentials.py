"""Tokens and cookies. They change during a run, so they are added just before a message goes."""

from collections.abc import Mapping

from recstress.drive.sending.cookies import Jars
from recstress.plan.rows import CONTENT, TARGET, Row
from recstress.scenario.targets import TOKEN, Target
from recstress.secret import Secrets
from recstress.transport.address import merge_headers
from recstress.transport.request import Head, Request


class Credentials:
    def __init__(self, targets: Mapping[int, Target], tokens: Mapping[int, str], jars: Jars, secrets: Secrets) -> None:
        """`tokens` is kept up to date by the supervisor's orders."""
        self._tokens, self._jars = tokens, jars
        self._with_cookies = {index for index, target in targets.items() if target.cookies}
        self._headers = {
            index: merge_headers({name: secrets.expand(text) for name, text in target.token_headers.items()})
            for index, target in targets.items()
            if target.login
        }

    def __call__(self, row: Row, request: Request) -> Request:
        head, path, body = request
        target = row[TARGET]
        added = {
            name: text.replace(TOKEN, self._tokens[target]) for name, text in self._headers.get(target, {}).items()
        }
        cookies = self._cookie_header(row, head, path) if target in self._with_cookies else ""
        if cookies:
            added["Cookie"] = cookies
        if not added:
            return request
        replaced = set(map(str.lower, added))
        kept = [(name, value) for name, value in head.headers if name.lower() not in replaced]
        return Head(head.method, (*kept, *added.items())), path, body

    def _cookie_header(self, row: Row, head: Head, path: bytes) -> str:
        """Empty if the session has none for this path. Its cookies replace the scenario's own of the same name."""
        headers = {name.lower(): text for name, text in head.headers}
        plain_path = path.partition(b"?")[0].decode()
        cookies = self._jars.sent_with(row[TARGET], row[CONTENT], headers.get("host", ""), plain_path)
        if not cookies:
            return ""
        names = {cookie.name for cookie in cookies}
        of_scenario = [pair.strip() for pair in headers.get("cookie", "").split(";")]
        pairs = [pair for pair in of_scenario if pair and pair.partition("=")[0] not in names]
        return "; ".join([*pairs, *(f"{cookie.name}={cookie.value}" for cookie in cookies)])
