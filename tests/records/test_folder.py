"""`format-1` and `format-2` hold runs as recstress 0.1 and 0.2 wrote them. They must open in every later version."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from recstress import Refusal, load_run
from support.commands import cli, summary_of

KEPT = Path(__file__).parent / "format-1"


@pytest.fixture
def copied(tmp_path):
    return lambda name: Path(shutil.copytree(KEPT / name, tmp_path / name))


@pytest.mark.parametrize("name", ["simulated", "replay"])
def test_a_folder_of_format_1_opens_whole(copied, name):
    folder = copied(name)
    cli("report", folder, status=0)
    (target,) = summary_of(folder)["targets"].values()
    expected = json.loads((KEPT / f"{name}.json").read_text())
    assert pd.json_normalize(target).iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    assert len(load_run(folder).records) == len(pd.read_parquet(folder / "records")) >= target["planned"]


def test_a_later_format_or_a_damaged_segment_is_refused(copied):
    folder = copied("simulated")
    next(folder.glob("records/part-*")).write_bytes(b"PAR1")
    assert "is damaged" in cli("report", folder, status=2).stderr
    (folder / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(Refusal, match="upgrade"):
        load_run(folder)


def test_a_world_is_exported_only_if_it_is_the_one_that_was_sent(copied, tmp_path):
    folder = copied("simulated")
    cli("export", folder, "--log", tmp_path / "same.log")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["scenario"]["world"]["readers"] = 7
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert "comes out differently" in cli("export", folder, "--log", tmp_path / "other.log", status=2).stderr
    assert [path.name for path in tmp_path.glob("*.log")] == ["same.log"]


@pytest.mark.parametrize("name", ["fixed", "mixes-users", "learner-falls-back"])
@pytest.mark.parametrize("with_its_summary", [True, False])
def test_a_folder_of_format_2_keeps_its_counts_and_its_verdict(tmp_path, name, with_its_summary):
    folder = Path(shutil.copytree(KEPT.with_name("format-2") / name, tmp_path / name))
    then = summary_of(folder)
    if not with_its_summary:
        (folder / "summary.json").unlink()
    for _ in range(2):
        status = cli("report", folder, status=None).returncode
        assert status in ([0] if then["verdict"] == "pass" else [1] if with_its_summary else [1, 3])
    now, before = summary_of(folder)["targets"]["t"], then["targets"]["t"]
    for key in ("planned", "recorded", "requests", "ok", "errors", "flags", "latency_ms", "notifications"):
        assert now[key] == before[key]
    (folder / "calm.parquet").unlink()
    assert load_run(folder).verdict == "inconclusive"


def test_a_run_of_format_2_that_failed_on_its_lists_fails_though_no_witness_shows_it(tmp_path):
    folder = Path(shutil.copytree(KEPT.with_name("format-2") / "fixed", tmp_path / "run"))
    summary = summary_of(folder)
    gate = next(gate for gate in summary["targets"]["t"]["gates"] if gate["name"] == "degraded")
    gate |= {"verdict": "fail", "value": 0.3}
    (folder / "summary.json").write_text(json.dumps(summary))
    for _ in range(2):
        assert "FAIL: t answered 30% of requests with a worse list" in cli("report", folder, status=1).stdout
