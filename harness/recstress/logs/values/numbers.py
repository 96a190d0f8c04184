"""Numbers in a column of text, as a spreadsheet writes them in one country or another."""

from recstress.logs.files.database import Database, one_value


def _spelt(group: str, point: str) -> str:
    return rf"-?([1-9]\d{{0,2}}([{group} '’\x{{a0}}\x{{202f}}]\d{{3}})+|0|[1-9]\d{{0,17}})([{point}]\d+)?"


_MARKS = {",": ".", ".": ","}  # for each decimal mark, the one that groups digits


def respell_numbers(database: Database, table: str, column: str, where: str) -> None:
    """Turns 1.234,50 and 1,234.50 into 1234.50, if all values are numbers, and only one decimal mark fits them all."""

    def all_fit(point: str) -> bool:
        pattern = _spelt(_MARKS[point], point).replace("'", "''")
        query = f"select bool_and(regexp_full_match({column}, '{pattern}')) from {table} where {where}"
        return bool(one_value(database, query))

    points = list(filter(all_fit, _MARKS))
    if len(points) == 1:
        digits = f"regexp_replace({column}, '[^0-9{points[0]}-]', '', 'g')"
        database.execute(f"update {table} set {column} = replace({digits}, ',', '.') where {where}")
