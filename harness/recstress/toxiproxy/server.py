"""A running Toxiproxy: our own, or one that the user named."""

import os
import subprocess
import threading
import uuid
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
from toxiproxy.api import APIConsumer
from toxiproxy.exceptions import InvalidToxic, NotFound, ProxyExists

from recstress.children import Child, free_port
from recstress.errors import Refusal
from recstress.plan.routing import Bit
from recstress.scenario.faults.fault import Toxic
from recstress.scenario.model import Toxiproxy
from recstress.toxiproxy.install import find_server

_USUAL_PORT = 8474


class Proxy(NamedTuple):
    name: str
    port: int
    settings: dict[str, str]


def _toxic_of(bit: Bit) -> Toxic:
    assert bit.effect.toxic
    return bit.effect.toxic


def _for_the_api(bit: Bit, on: bool) -> dict[str, Any]:
    return _toxic_of(bit)._asdict() | {"name": f"fault{bit.number}", "toxicity": float(on)}


def chain(bits: Iterable[Bit]) -> list[Bit]:
    """Those that have a toxic, in the order in which to add them, whatever their order in the scenario."""
    with_toxic = [bit for bit in bits if bit.effect.toxic]
    return sorted(with_toxic, key=lambda bit: _toxic_of(bit).place)


class Server:
    def __init__(self, settings: Toxiproxy) -> None:
        self._child: Child | None = None
        self._stopped_accepting = False
        self._proxies: list[Proxy] = []
        if settings.url:
            url = urlsplit(settings.url)
            host = url.hostname or ""
            port = url.port or _USUAL_PORT
        else:
            host = "127.0.0.1"
            port = self._start(str(find_server(settings.server)))
        bracketed = f"[{host}]" if ":" in host else host
        self.url = f"http://{bracketed}:{port}"
        self._place = f"Toxiproxy at {host}:{port}"
        # toxiproxy-python keeps the address on its class, so each server gets a subclass.
        self._api: Any = type("Api", (APIConsumer,), {"host": bracketed, "port": port})
        self._call("get", "/proxies")

    def _start(self, program: str) -> int:
        port = free_port()
        command = [program, "-host", "127.0.0.1", "-port", str(port)]
        environment = os.environ | {"LOG_LEVEL": "warn"}
        self._child = Child(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        threading.Thread(target=self._watch_log, args=[self._child.process.stdout], daemon=True).start()
        if not self._child.wait_for_port("127.0.0.1", port, 20):
            self._child.stop()
            raise Refusal(f"the Toxiproxy server {program} did not start")
        return port

    def _watch_log(self, log: Any) -> None:
        with log:
            for line in log:
                # After this a proxy's port stays open, but nothing behind it is served.
                self._stopped_accepting |= b"Error while accepting" in line

    def _call(self, method: str, path: str, body: object = None) -> Any:
        try:
            reply = getattr(self._api, method)(path, json=body, timeout=5, proxies={"http": "", "all": ""})
            reply.raise_for_status()
            return reply.json() if reply.content else None
        except requests.ConnectionError:
            raise Refusal(f"{self._place} is not there") from None
        except (OSError, InvalidToxic, NotFound, ProxyExists) as error:
            raise Refusal(f"{self._place} failed: {error}") from None

    def trouble(self) -> str | None:
        if self._child and self._child.process.poll() is not None:
            return "Toxiproxy died"
        return "Toxiproxy stopped accepting connections" if self._stopped_accepting else None

    def proxy(self, upstream: str, listen: str = "127.0.0.1:0") -> Proxy:
        name = f"recstress-{uuid.uuid4().hex[:12]}"
        settings = {"name": name, "listen": listen, "upstream": upstream}
        bound = self._call("post", "/proxies", settings)["listen"]
        self._proxies.append(Proxy(name, int(bound.rpartition(":")[2]), settings | {"listen": bound}))
        return self._proxies[-1]

    def renew(self, proxy: Proxy) -> None:
        """The same proxy, disabled and with no toxic. Removing a toxic under load can hang the API; this does not."""
        self._call("delete", f"/proxies/{proxy.name}")
        self._call("post", "/proxies", proxy.settings | {"enabled": False})

    def restore(self, proxy: Proxy) -> None:
        """Leaves it enabled and with no toxic. It keeps its connections, unless a fault was left on."""
        found = self._call("get", "/proxies").get(proxy.name)
        if found and found["enabled"] and not any(toxic["toxicity"] for toxic in found["toxics"]):
            for toxic in found["toxics"]:
                self._call("delete", f"/proxies/{proxy.name}/toxics/{toxic['name']}")
            return
        if found:
            self._call("delete", f"/proxies/{proxy.name}")
        self._call("post", "/proxies", proxy.settings)

    def add(self, proxy: Proxy, bit: Bit, on: bool = True) -> None:
        """Reads the toxic back, since Toxiproxy accepts attributes that it does not know."""
        wanted = _for_the_api(bit, on)
        self._call("post", f"/proxies/{proxy.name}/toxics", wanted)
        found = self._call("get", f"/proxies/{proxy.name}/toxics/{wanted['name']}")
        if any(found.get(key) != value for key, value in wanted.items()):
            raise Refusal(f"{self._place} set {found} in place of {wanted}")

    def switch(self, proxy: Proxy, bit: Bit, on: bool) -> None:
        toxic = _for_the_api(bit, on)
        self._call("post", f"/proxies/{proxy.name}/toxics/{toxic['name']}", toxic)

    def enable(self, proxy: Proxy, on: bool) -> None:
        self._call("post", f"/proxies/{proxy.name}", {"enabled": on})

    def close(self) -> None:
        if self._child:
            self._child.stop(grace=0.5)
            return
        with suppress(Refusal):
            while self._proxies:
                self._call("delete", f"/proxies/{self._proxies.pop().name}")
