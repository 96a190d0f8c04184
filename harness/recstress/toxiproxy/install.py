"""Getting the Toxiproxy server, so that the user sets nothing up."""

import hashlib
import io
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import platformdirs
import requests

from recstress.errors import Refusal

VERSION = "2.11.0"
RELEASES = f"https://github.com/Shopify/toxiproxy/releases/download/v{VERSION}"
MODULE = f"github.com/Shopify/toxiproxy/v2/cmd/server@v{VERSION}"
SHA256 = {
    "darwin_amd64": "786485ce922bbf57a10dfddbb3541c067bb42b198b296933afc925b189d55138",
    "darwin_arm64": "8907aa2f8125dd49c0bc50ca162952bbea668123b9162a3204af3252e2246503",
    "linux_amd64": "4ead80247dd7b17d3575f59f05141dce3c44f7873ce9bd4a815bc33efac14c5e",
    "linux_arm64": "c7478f7038ddc3d7d82f619ffbd10c506b4d9f2873beb87e55c22f9b84ac40f5",
}
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_MAX_DOWNLOAD = 100 * 2**20


def this_platform() -> str:
    machine = platform.machine().lower()
    return f"{sys.platform}_{_GO_ARCHITECTURES.get(machine, machine)}"


def find_server(setting: str | None = None) -> Path:
    """From the setting, PATH or our cache; else built with Go; else downloaded."""
    named = setting or os.environ.get("RECSTRESS_TOXIPROXY")
    if named:
        found = shutil.which(named)
        if not found:
            raise Refusal(f"the Toxiproxy server {named} is not an executable file")
        return Path(found)
    cached = platformdirs.user_cache_path("recstress") / f"toxiproxy-server-{VERSION}"
    found = shutil.which("toxiproxy-server") or shutil.which(cached)
    return Path(found) if found else _install(cached)


def _install(cached: Path) -> Path:
    failures = []
    print(f"Getting Toxiproxy {VERSION}; this happens once.", file=sys.stderr, flush=True)
    for way, get in (("build", _build), ("download", _download)):
        try:
            cached.parent.mkdir(parents=True, exist_ok=True)
            # Moved into place whole, since another run may be looking for it.
            with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
                get(Path(scratch) / "server")
                (Path(scratch) / "server").replace(cached)
            return cached
        except (OSError, ValueError, KeyError, tarfile.TarError, subprocess.SubprocessError) as error:
            failures.append(f"  {way}: {str(error)[:300]}")
    raise Refusal(
        "faults need the Toxiproxy server, which could not be had:\n" + "\n".join(failures) + "\n"
        f"Install it from {RELEASES.replace('download', 'tag')} (or with `brew install toxiproxy`) as "
        "toxiproxy-server on PATH, or set RECSTRESS_TOXIPROXY to its path."
    )


def _build(server: Path) -> None:
    go = shutil.which("go")
    if not go:
        raise ValueError("Go is not installed")
    environment = os.environ | {"GOBIN": str(server.parent)}
    built = subprocess.run(
        [go, "install", MODULE], env=environment, cwd=server.parent, capture_output=True, text=True, timeout=600
    )
    if built.returncode:
        raise ValueError(built.stderr.strip()[-300:])


def _download(server: Path) -> None:
    system = this_platform()
    if system not in SHA256:
        raise ValueError(f"there is no release for {system}")
    archive = bytearray()
    with requests.get(f"{RELEASES}/toxiproxy_{VERSION}_{system}.tar.gz", timeout=30, stream=True) as reply:
        reply.raise_for_status()
        for chunk in reply.iter_content(2**20):
            archive += chunk
            if len(archive) > _MAX_DOWNLOAD:
                break
    if hashlib.sha256(archive).hexdigest() != SHA256[system]:
        raise ValueError("the checksum of the download is wrong")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        member = tar.extractfile("toxiproxy-server")
        if member is None:
            raise ValueError("the release holds no server")
        server.write_bytes(member.read())
    server.chmod(0o755)
