"""The verdict of a mirrored run, which is that on the release: its first target is the baseline."""

from msgspec.structs import replace

from recstress.analyze.comparing.compare import Compared, compare_runs
from recstress.analyze.run.summary import Summary
from recstress.records.folder import RunFolder
from recstress.verdict import Verdict


def judge_release(folder: RunFolder, summary: Summary) -> Compared | None:
    """None for any other run, and for one that cannot be trusted or was cut short. That keeps its own verdict."""
    is_sound = summary.complete and all(target.trusted for target in summary.targets.values())
    if not folder.scenario.mirrored or len(summary.targets) < 2 or not is_sound:
        return None
    return compare_runs([folder], [summary])


def with_release(summary: Summary, release: Compared) -> Summary:
    assert release.verdict
    problems = list(release.problems)
    for comparison in release.comparisons:
        for gate in comparison.with_verdict(Verdict.INCONCLUSIVE):
            problems.append(f"{comparison.target}: the gate {gate.name} cannot be judged: {gate.reason}.")
    return replace(summary, verdict=release.verdict, problems=problems, comparisons=list(release.comparisons))
