"""Installs into new environments, and runs from an empty folder."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml

from support.commands import ROOT, all_gone, finish, start, summary_of, wait_for


def environment(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return os.environ | {
        "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
        "PIP_CONSTRAINT": str(ROOT / "constraints.txt"),
    }


@pytest.mark.slow
def test_a_wheel_runs_the_default_job_and_leaves_no_process(tmp_path, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT, scratch / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "runs"))
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", scratch, scratch / "source"], check=True, capture_output=True
    )
    (wheel,) = scratch.glob("*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {
        "recstress",
        "recstress_targets",
        "recstress_scenarios",
    }
    assert {str(path.relative_to(ROOT / "harness")) for path in (ROOT / "harness").glob("recstress/**/*.py")} <= names
    env = environment(scratch / "venv")
    subprocess.run(["pip", "install", "--quiet", wheel], env=env, check=True)
    process, children = start("run", program=scratch / "venv" / "bin" / "recstress", env=env), set()
    wait_for(lambda: children.update(process.children(recursive=True)) or process.poll() is not None, 180)
    assert finish(process).returncode in (0, 3)
    (folder,) = (tmp_path / "results" / "runs").iterdir()
    assert list(summary_of(folder)["targets"]) == ["recency", "recency-random", "georec"]
    assert summary_of(folder)["complete"]
    assert len(children) >= 8
    assert all_gone(children)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
@pytest.mark.slow
def test_the_ci_examples_install_from_git_and_run(tmp_path, tmp_path_factory):
    github, gitlab = (
        yaml.safe_load((ROOT / "examples" / "ci" / f"{name}.yml").read_text()) for name in ("github", "gitlab")
    )
    steps = [step["run"] for step in github["jobs"]["recstress"]["steps"] if "run" in step]
    assert steps[:2] == gitlab["recstress"]["script"]
    env = environment(tmp_path_factory.mktemp("git")) | {
        "RECSTRESS_SOURCE": f"git+{ROOT.as_uri()}",
        "GITHUB_STEP_SUMMARY": "summary",
    }
    targets = "".join(f'[[targets]]\nname = "{name}"\nalgorithm = "georec"\n' for name in ("main", "pull-request"))
    (tmp_path / "release.toml").write_text(
        f'assignment = "mirror"\ndeadline = "2s"\n[load]\nduration = "2s"\n{targets}'
    )
    subprocess.run(["bash", "-ec", "\n".join(steps)], env=env, check=True, capture_output=True)
    assert "**PASS**: pull-request is no worse than main." in (tmp_path / "summary").read_text()
    assert (tmp_path / gitlab["recstress"]["artifacts"]["reports"]["junit"]).exists()
