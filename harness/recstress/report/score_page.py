"""The offline score of a predictions file."""

from recstress.analyze import Figures
from recstress.report import tables
from recstress.report.document import Bullets, Document, Section, Table
from recstress.report.text import count, ms, number


def score_page(score: Figures) -> Document:
    def unnamed(table: Table) -> Table:
        return Table(table.header[1:], [row[1:] for row in table.rows])

    publishers, days = (unnamed(tables.offline({"": score}, key)) for key in ("publishers", "days"))
    publishers.rows.append(["all", *tables.offline({"": score}, None).rows[0][1:]])
    latency = Table(list(score["latency_ms"]), [list(map(ms, score["latency_ms"].values()))], labels=0)
    sections = [
        Section("By publisher", [publishers], brief=True),
        Section("By day", [days] if len(days.rows) > 1 else [], brief=True),
        Section("Response times in the file", [latency], brief=True),
        Section("Notes", [Bullets(score["notes"])], brief=True),
    ]
    total, timely = score["all"], score["within_deadline"]["all"]
    headline = (
        f"Hits: {count(total['hits'])}, or {number(total['per_mille'])} per mille; "
        f"{number(timely['per_mille'])} within {ms(score['deadline_ms'])}."
    )
    return Document("recstress score", headline, sections)
