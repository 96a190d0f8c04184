"""`format-1` holds a simulated run and a replay as recstress 0.1 wrote them. They must open in every later version."""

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


def test_a_later_format_or_a_damaged_part_is_refused(copied):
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
