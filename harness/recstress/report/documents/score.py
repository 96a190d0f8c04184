"""The offline score of a predictions file."""

from recstress.analyze.cost.hit_matching import Score
from recstress.report.document import Bullets, Document, Section, Table
from recstress.report.tables import score_tables
from recstress.report.text import count, ms, number


def score_document(score: Score) -> Document:
    publishers = score_tables.of_file(score, "publisher", total=True)
    days = score_tables.of_file(score, "day")
    times = score.latency_ms
    latency = Table(
        ["mean", "min", "max", "sd"], [list(map(ms, (times.mean, times.min, times.max, times.sd)))], labels=0
    )
    sections = [
        Section("By publisher", [publishers], brief=True),
        Section("By day", [days] if len(days.rows) > 1 else [], brief=True),
        Section("Response times in the file", [latency], brief=True),
        Section("Notes", [Bullets(score.notes)], brief=True),
    ]
    total, timely = score.all, score.within_deadline.all
    headline = (
        f"Hits: {count(total.hits)}, or {number(total.per_mille)} per mille; "
        f"{number(timely.per_mille)} within {ms(score.deadline_ms)}."
    )
    return Document("recstress score", headline, sections)
