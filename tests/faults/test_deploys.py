"""A deploy under load: the example shop against its nginx's log, and the manual's recipe."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from benchmarks.example import running_shop

import recstress
from support.commands import ROOT, cli


@pytest.mark.slow
@pytest.mark.skipif(
    not find_spec("implicit") or not shutil.which("redis-server") or not shutil.which("nginx"),
    reason="needs the extra `example`, redis-server and nginx",
)
def test_a_rolling_restart_passes_with_draining_and_fails_without_by_what_nginx_logged(tmp_path):
    shop = tmp_path / "shop"

    def deploy(name):
        """Without calm requests and with a long deadline, since only lost requests matter here."""
        file = shop / f"{name}.toml"
        file.write_text(f'calm = false\ndeadline = "1s"\n{file.read_text()}')
        return recstress.run_scenario(file, out=shop / name, duration="9s")

    def logged(method):
        return len(re.findall(rf'"{method} [^"]*" 502 ', (shop / "access.log").read_text()))

    with running_shop(shop):
        drained = deploy("deploy")
        assert (drained.verdict, logged("GET"), logged("POST")) == ("pass", 0, 0)
        undrained = deploy("deploy-without-draining")
    assert (drained.path / "logs" / "1-fault-deploy.log").read_text().count("serves again") == 2
    found = undrained.summary["targets"]["shop"]
    assert undrained.verdict == "fail" and logged("GET") > 0
    assert found["statuses"]["502"] == found["faults"]["deploy"]["statuses"]["502"] == logged("GET")
    assert found["notifications"]["impression"]["statuses"]["502"] == logged("POST")
    finding = rf"{logged('GET')} of \d+ requests failed during the fault deploy .*: {logged('GET')} got HTTP 502"
    assert re.search(finding, (undrained.path / "report.md").read_text())


@pytest.mark.slow
def test_the_recipe_in_the_manual_runs_with_a_local_command_for_kubectl(tmp_path, mock, monkeypatch):
    kubectl = tmp_path / "bin" / "kubectl"
    kubectl.parent.mkdir()
    kubectl.write_text('#!/bin/sh\necho "$@"\nsleep 0.3\n')
    kubectl.chmod(0o755)
    monkeypatch.setenv("PATH", str(kubectl.parent), prepend=":")
    (recipe,) = re.findall(r"```toml deploy.toml\n(.*?)```", (ROOT / "docs" / "deploys.md").read_text(), re.DOTALL)
    recipe = recipe.replace("http://127.0.0.1:8081", mock().url).replace('"10s"', '"500ms"')
    Path("deploy.toml").write_text(f'deadline = "2s"\n{recipe}')
    shown = cli("run", "deploy.toml", "--duration", "2500ms", "--out", "out").stdout
    assert re.search(r"none of \d+ requests failed during the fault deploy", shown)
    said = Path("out/logs/1-fault-deploy.log").read_text()
    assert said == "rollout restart deployment/shop\nrollout status deployment/shop\n"
