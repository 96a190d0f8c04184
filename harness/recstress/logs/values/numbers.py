"""Numbers in a column of text, as a spreadsheet writes them in one country or another."""

from recstress.logs.files.database import Database, literal, one_value
from recstress.logs.values.ids_and_counts import EMPTY

_MARKS = {",": ".", ".": ","}  # for each decimal mark, the one that groups digits


def _spelt(point: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_MARKS[point]} '’\x{{a0}}\x{{202f}}]\d{{3}})+"
    return rf"-?({grouped}|0|[1-9]\d{{0,17}})([{point}]\d+)?"


def respell_numbers(database: Database, table: str, column: str) -> None:
    """Turns 1.234,50 and 1,234.50 into 1234.50, if all values are numbers, and only one decimal mark fits them all."""
    where = f"lower({column}) not in ({', '.join(map(literal, sorted(EMPTY)))})"

    def holds(condition: str) -> bool:
        return bool(one_value(database, f"select {condition} from {table} where {where}"))

    points = [point for point in _MARKS if holds(f"bool_and(regexp_full_match({column}, {literal(_spelt(point))}))")]
    # With no decimal mark at all, 101.102.103 may be a code, and 101,102,103 a list.
    if len(points) == 1 and holds(f"bool_or(contains({column}, '{points[0]}'))"):
        respelt = f"replace(regexp_replace({column}, '[^0-9{points[0]}-]', '', 'g'), ',', '.')"
        database.execute(f"update {table} set {column} = {respelt} where {where} and {column} != {respelt}")
