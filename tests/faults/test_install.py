import hashlib
import io
import shutil
import tarfile

import pytest

from recstress import Refusal
from recstress.toxiproxy import install
from support.commands import cli, scenario_file
from support.servers import http


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """No Go, no server on PATH, and an empty cache."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("RECSTRESS_TOXIPROXY", raising=False)


@pytest.fixture
def release(mock, monkeypatch):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        member = tarfile.TarInfo("toxiproxy-server")
        member.size = 10
        tar.addfile(member, io.BytesIO(b"#!/bin/sh\n"))
    server = mock(lambda request: http(archive.getvalue()))
    server.checksum = hashlib.sha256(archive.getvalue()).hexdigest()
    monkeypatch.setattr(install, "RELEASES", server.url)
    return server


def test_a_download_is_verified_and_cached(bare_machine, release, monkeypatch):
    monkeypatch.setitem(install.SHA256, install.this_platform(), release.checksum)
    assert install.find_server().read_bytes() == b"#!/bin/sh\n"
    assert install.find_server().stat().st_mode & 0o100
    assert [request.path for request in release.seen] == [f"/toxiproxy_2.11.0_{install.this_platform()}.tar.gz"]


def test_a_wrong_checksum_is_refused_with_advice(bare_machine, release, tmp_path):
    with pytest.raises(Refusal, match=r"(?s)checksum.*RECSTRESS_TOXIPROXY"):
        install.find_server()
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
@pytest.mark.slow
def test_doctor_builds_the_server_with_go(tmp_path, monkeypatch):
    monkeypatch.setenv("GOCACHE", str(install.platformdirs.user_cache_path("go-build")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("RECSTRESS_TOXIPROXY", raising=False)
    assert "Toxiproxy starts and answers" in cli("doctor", program="recstress", timeout=600).stdout


def test_only_faults_need_the_server(tmp_path, monkeypatch):
    monkeypatch.setenv("RECSTRESS_TOXIPROXY", "missing")
    settings = {"deadline": "2s", "load": {"duration": "1s"}, "targets": [{"algorithm": "recency"}]}
    cli("run", scenario_file(tmp_path, **settings))
    assert "Toxiproxy" in cli("run", scenario_file(tmp_path, faults=[{"kind": "reset"}], **settings), status=2).stderr
