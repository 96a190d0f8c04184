"""Dose and response: one scenario at several levels of a fault or of the rate."""

from msgspec.structs import asdict, replace

from recstress.analyze.comparing.levels import Sweep, SweepLevel, level_of
from recstress.analyze.comparing.pairing import Pairing
from recstress.analyze.run.summary import Summary
from recstress.errors import Refusal
from recstress.scenario.model import Scenario
from recstress.study.trials import Runner, Trial
from recstress.study.variants import at_level
from recstress.verdict import Verdict

MAX_LEVELS = 50


def plan_sweep(scenario: Scenario, varied: str, levels: list[str]) -> dict[str, Scenario]:
    """The variant for each level."""
    if not 2 <= len(set(levels)) <= MAX_LEVELS:
        raise Refusal(f"--values: give 2 to {MAX_LEVELS} different levels")
    return {level: at_level(scenario, varied, level) for level in levels}


def run_sweep(variants: dict[str, Scenario], varied: str, runner: Runner) -> Sweep:
    scenario = next(iter(variants.values()))
    has_log = bool(scenario.load.log)
    targets: dict[str, list[SweepLevel]] = {target.name: [] for target in scenario.targets}
    problems: list[str] = []
    first: Trial | None = None
    with runner.until_stopped():
        runner.users.all_or_none(variants.values())
        for number, (level, variant) in enumerate(variants.items(), 1):
            runner.announce(f"{varied} = {level} ({number} of {len(variants)})")
            trial = runner.run(variant, str(number))
            if first is None:
                first = trial
            for name, levels in targets.items():
                levels.append(_level(level, trial.against(first, name), has_log))
            if not _is_a_fair_point(trial.summary):
                problems += [f"At {level}: {problem}" for problem in trial.summary.problems]
    if runner.stopped:
        problems.append(runner.stopped)
    return Sweep(
        scenario=scenario.name,
        varied=varied,
        priced_in="hits" if has_log else "clicks",
        deadline_ms=scenario.deadline * 1000,
        trial_s=scenario.load.length,
        loss_per_100ms=scenario.clicks.loss_per_100ms,
        problems=problems,
        targets=targets,
        notes=runner.users.notes,
    )


def _level(level: str, pairing: Pairing, has_log: bool) -> SweepLevel:
    found = SweepLevel(**asdict(level_of(pairing.other.summary)), level=level)
    change = pairing.hits_change() if has_log else pairing.clicks_change()
    interval = None if pairing.other is pairing.baseline else change.interval
    if has_log:
        return replace(found, hits_change=change.value, hits_change_interval=interval)
    return replace(found, ctr_change=change.value, ctr_change_interval=interval)


def _is_a_fair_point(summary: Summary) -> bool:
    """Where faults doom every request the gates have nothing to judge, but the point on the curve is fair."""
    undecided = [target for target in summary.targets.values() if target.verdict is Verdict.INCONCLUSIVE]
    return summary.complete and all(target.doomed == target.requests > 0 for target in undecided)
