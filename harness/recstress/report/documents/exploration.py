"""The document of an exploration: one map of services by faults, with the worst first."""

from collections.abc import Iterator

from recstress.analyze.exploring.services import FAULTS, LATENCY, Cell, Exploration, Outcome, ServiceMap
from recstress.report.charts.plots import Json, line, log_axis, share_axis, stacked
from recstress.report.document import Block, Bullets, Case, Chart, Code, Document, Map, Section, Table, Tile
from recstress.report.sentences import exploration_findings as findings
from recstress.report.sentences.exploration_findings import share
from recstress.report.sentences.terms import explained
from recstress.report.text import NONE, counted, ms, number, secs, with_interval
from recstress.verdict import Verdict

_MAP_NOTE = (
    "Holds: no harm was seen. Degrades: it answers in time, with worse lists. Fails: errors or late replies. "
    "Stuck: the harm outlasts the fault. Each share is of the time for which the fault lasts."
)


def _fault_name(fault: str) -> str:
    return findings.FAULTS[fault].split()[-1]


def _title(cell: Cell) -> str:
    return f"{ms(cell.dose)} slower" if cell.dose else _fault_name(cell.fault)


def _recovery(cell: Cell) -> str:
    if cell.outlasts:
        return "never"
    return NONE if cell.recovery_s is None else secs(round(cell.recovery_s, 1))


def _lines(service: ServiceMap, cell: Cell) -> Iterator[str]:
    if cell.fault == LATENCY:
        if cell.outcome is Outcome.HOLDS:
            yield f"up to +{ms(cell.dose)}"
        if service.degrades_from_ms:
            yield f"degrades at +{ms(service.degrades_from_ms)}"
        if service.fails_from_ms:
            yield f"fails at +{ms(service.fails_from_ms)}"
    if cell.outcome is Outcome.HOLDS:
        if cell.degraded is None:
            yield "lists not judged"
        return
    if cell.failed == "requests":
        yield f"{share(cell.error_rate)} of requests"
    elif cell.failed:
        yield f"{share(cell.undelivered)} of notifications"
    elif cell.degraded and (cell.fault != LATENCY or cell.hits_lost is None):
        yield f"{share(cell.degraded)} of lists"
    if cell.hits_lost is not None:
        yield f"{share(cell.hits_lost)} of hits lost"
    if cell.outlasts:
        yield "never recovers"
    elif cell.recovery_s is not None:
        yield f"recovers in {_recovery(cell)}"
    elif cell.outcome is Outcome.STUCK:
        yield "recovers too late"


def _row_name(service: ServiceMap) -> str:
    if service.no_timeout_within_ms:
        return f"{service.name}, with no time-out"
    if service.timeout_ms:
        return f"{service.name}, with a time-out of about {ms(round(service.timeout_ms))}"
    return service.name


def _map(exploration: Exploration) -> Map:
    services = exploration.services
    faults = [fault for fault in FAULTS if any(each.worst_under(fault) or fault in each.not_tried for each in services)]
    rows: dict[str, list[Tile]] = {}
    for service in services:
        tiles = rows.setdefault(_row_name(service), [])
        for fault in faults:
            if cell := service.worst_under(fault):
                tiles.append(Tile(_fault_name(fault), cell.outcome, cell.outcome, list(_lines(service, cell))))
            else:
                tiles.append(Tile(_fault_name(fault), "not tried", "", []))
    return Map(rows, note=_MAP_NOTE)


def _table(exploration: Exploration) -> Table:
    rows = []
    for service in exploration.services:
        for cell in service.cells:
            lost = with_interval(cell.hits_lost, cell.hits_lost_interval, share)
            figures = [share(cell.error_rate), share(cell.degraded), lost, _recovery(cell)]
            rows.append([service.name, _title(cell), *figures, cell.outcome])
    return Table(
        ["service", "fault", "failed", "degraded", "hits lost", "recovery", "outcome"],
        rows,
        note="Brackets hold 95% intervals. The latencies follow one another, so only the highest has a recovery.",
        labels=2,
        deciding=["outcome"],
    )


def _ladders(exploration: Exploration) -> Chart:
    degraded: list[Json] = []
    failed: list[Json] = []
    for index, service in enumerate(exploration.services):
        if rungs := service.latencies:
            doses = [rung.dose for rung in rungs]
            style = {"mode": "lines+markers", "legendgroup": str(index)}
            degraded.append(line(service.name, doses, [rung.degraded for rung in rungs], index) | style)
            errors = line(service.name, doses, [rung.error_rate for rung in rungs], index)
            failed.append(errors | style | {"showlegend": False})
    panels = [(share_axis("degraded lists"), degraded), (share_axis("failed requests"), failed)]
    return Chart(
        "Degraded lists and failed requests", stacked(panels, log_axis("latency added to the service (ms)", "ms"))
    )


def _repeats(exploration: Exploration) -> list[Block]:
    return [
        Code(cell.repeat, title=f"{service.name}, {_title(cell)}: {cell.outcome}", folded=True)
        for service in exploration.services
        for cell in service.cells
    ]


def _cases(exploration: Exploration) -> Iterator[Case]:
    for service in exploration.services:
        for cell in service.cells:
            message = f"{cell.outcome}. {findings.finding(exploration, service)}"
            yield Case(service.name, _title(cell), cell.outcome.verdict, message)
        for fault in service.not_tried:
            yield Case(service.name, _fault_name(fault), Verdict.INCONCLUSIVE, " ".join(exploration.problems))


def exploration_document(exploration: Exploration) -> Document:
    tried = [service for service in exploration.services if service.cells]
    happened = [findings.finding(exploration, service) for service in tried] or ["No fault was tried."]
    opening = explained(
        happened, findings.cost(exploration), findings.what_to_do(exploration), findings.not_checked(exploration)
    )
    took = f"{counted(exploration.trials, 'trial')} in {findings.minutes(exploration.seconds)}"
    return Document(
        title=f"What {exploration.target} can take when the services behind it fail",
        headline=findings.headline(exploration),
        verdict=exploration.verdict,
        subtitle=f"{took} · a load of {number(exploration.rate)} a second · deadline {ms(exploration.deadline_ms)}",
        sections=[
            *opening.sections(),
            Section("The map, worst first", [_map(exploration)], basis="measured"),
            Section("Each fault", [_table(exploration), Bullets(exploration.notes)], basis="measured", brief=True),
            Section("As a service gets slower", [_ladders(exploration)], basis="measured"),
            Section("Scenario lines that repeat a fault", _repeats(exploration)),
        ],
        cases=list(_cases(exploration)),
        names=[exploration.target, *(service.name for service in exploration.services)],
    )
