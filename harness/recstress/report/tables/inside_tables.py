"""Where a target's time went: the steps of its `Server-Timing`, and the CPU of what the run started."""

from recstress.analyze.run.summary import Targets
from recstress.report.document import Block, Table
from recstress.report.text import ms, percent


def inside_tables(targets: Targets) -> list[Block]:
    steps = []
    processes = []
    for name, target in targets.items():
        if not target.calls:  # or else each call has its own
            for step, time in target.server_timing.items():
                steps.append([name, step, percent(time.share), ms(time.p50), ms(time.p99)])
        for process, use in target.cpu_percent.items():
            processes.append([name, process, f"{use.mean:.0f}%", f"{use.max:.0f}%"])
    return [
        Table(
            ["target", "step", "replies that name it", "p50", "p99"],
            steps,
            title="Server-Timing",
            note="The target itself gives these times.",
            labels=2,
        ),
        Table(
            ["target", "process", "mean", "highest"],
            processes,
            title="CPU",
            note="In percent of one core, with the process's children.",
            labels=2,
        ),
    ]
