"""Ids and counts, as people and spreadsheets spell them."""

import re
import string
from collections.abc import Callable, Sequence
from typing import TypeVar
from unicodedata import is_normalized, normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.ids import Id, canonical

T = TypeVar("T")
Problems = dict[int, str]  # what is wrong with some rows of a batch

EMPTY = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n", "<na>", "undefined", "(not set)"}
ROUNDED = re.compile(r"\d[.,]\d{1,8}E\+\d\d")
GROUPED = re.compile(r"([1-9]\d{0,2}(?:([.,'’ \xa0\u202f])\d{3})(?:\2\d{3})*)(?:(?!\2)[.,]0+)?")
TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)
_CELL_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_WHOLE = r"(0|-?[1-9]\d{0,14}|-?[1-8]\d{15})\.0"  # as pandas writes a column of whole numbers that has a gap
_FLOAT = re.compile(r"-?(\d\.\d+e\+\d\d|\d{16,}\.0)")
# What a spreadsheet makes of a number. Groups between points stay text, since real product codes look so.
_NUMBER_AS_ID = re.compile(rf"[1-9]\d{{0,14}}(\.0)?|[1-9]\d{{0,2}}([,'’ ]\d{{3}}){{1,4}}|{ROUNDED.pattern}")
_DOTTED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_ADDRESS = re.compile(r"\d{1,3}(\.[12]\d\d){3}")  # a client's, as in an access log
_EMPTY_WORDS = "|".join(map(re.escape, sorted(EMPTY - {""})))
# Together, these find every cell that `read_id` would change or refuse, or that `doubt_about` has a word on.
_UNUSUAL = r"^#|^-?\d+([.,]\d+([eE]\+\d+)?|([.,' ]\d{3})+)$" + f"|^(?i:{_EMPTY_WORDS})$"
_NO_WORD = r"^[^\pL!-~]|[^\pL\pM!-~]$|^[-\d].*[^ -~]|[\x{ff01}-\x{ff5e}]"  # in any script
_BETWEEN_IDS = re.compile(r"[,;|] ?| ")
_ID_WITH_DIGIT = r"[A-Za-z_-]*+\d[\w:-]*+"
_ID_LIST = re.compile(rf"{_ID_WITH_DIGIT}(({_BETWEEN_IDS.pattern}){_ID_WITH_DIGIT})*")
# As Python, NumPy and PostgreSQL print a list. One GUID may stand in braces too.
_BRACKETED = re.compile(r"""\[ *([\d'"].*)?\]|\{(\d*|[\w"-]+(,[\w"-]+)+)\}""", re.DOTALL)
_LONGEST = 1000
_PLAIN = (string.ascii_letters + string.digits + "_-:=").encode()


def read_id(value: object) -> Id | None:
    """None for a cell that names nothing."""
    if type(value) is int:
        return canonical(value)
    text = "" if value is None else str(value).rstrip("\0").strip()
    if isinstance(value, bool | dict | list):
        raise ValueError(f"{value!r:.40} is no id")
    if text.lower() in EMPTY:
        return None
    if len(text) > _LONGEST:
        raise ValueError(f"an id has at most {_LONGEST:,} characters")
    if text.isascii() and text.isalnum():
        return canonical(text)
    if _CELL_ERROR.fullmatch(text):
        raise ValueError(f"{text} is a spreadsheet's error, not an id")
    if whole := re.fullmatch(_WHOLE, text):
        return int(whole[1])
    if text[0].isdigit():
        number = normalize("NFKC", text)
        if _NUMBER_AS_ID.fullmatch(number):
            return read_count(number)
    if _FLOAT.fullmatch(text):
        raise ValueError(f"the id {text} was stored as a float, which has rounded it; export the column as text")
    return canonical(text)


def read_count(cell: str) -> int:
    text = normalize("NFKC", cell.strip()).lstrip("+")
    if ROUNDED.fullmatch(text):
        digits, exponent = re.sub("[.,]", "", text).split("E+")
        if len(digits) <= int(exponent):
            raise ValueError(f"a spreadsheet has rounded the number {text}; export the column as text")
        text = f"{digits[: int(exponent) + 1]}.{digits[int(exponent) + 1 :]}0"
    if grouped := GROUPED.fullmatch(text):
        text = re.sub(r"\D", "", grouped[1])
    if plain := re.fullmatch(r"(\d{1,15})([.,]0+)?", text):
        return int(plain[1])
    raise ValueError(f"{text!r:.40} is not a whole number of 0 or more")


def doubt_about(text: str) -> str | None:
    if _DOTTED.fullmatch(text) and not _ADDRESS.fullmatch(text):
        return "is taken as text; if it is a number, remove the points"
    if re.search("[\uff01-\uff5e]", text):
        return "has full-width letters, and is kept so"
    return None


def has_several_ids(cells: Sequence[str]) -> bool:
    """Whether the cells of a column are lists of ids written as text. One code such as AB12 34 has a fixed length."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    if sum(bool(_BRACKETED.fullmatch(cell)) for cell in filled) > len(filled) / 2:
        return True
    sizes = [
        len(_BETWEEN_IDS.split(cell)) for cell in filled if _ID_LIST.fullmatch(cell) and not GROUPED.fullmatch(cell)
    ]
    several = [size for size in sizes if size > 1]
    return len(several) > len(filled) / 5 and (len(set(sizes)) > 1 or min(several) > 3)


def read_each(cells: pa.Array, rows: pa.Array, read: Callable[[str], T], problems: Problems) -> list[T | None]:
    """Reads the cells where `rows` is true, each distinct one once. One that cannot be read becomes a problem."""
    encoded = cells.filter(rows).dictionary_encode()
    values: list[T | None] = []
    refused: dict[int, str] = {}
    for index, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            values.append(read(text))
        except ValueError as error:
            values.append(None)
            refused[index] = str(error)
    indices = encoded.indices.to_pylist()
    if refused:
        for row, index in zip(np.flatnonzero(rows).tolist(), indices, strict=True):
            if index in refused:
                problems.setdefault(row, refused[index])
    return [values[index] for index in indices]


def _bytes_of(cells: pa.Array) -> NDArray[np.uint8]:
    """Those of all cells, end to end. A slice has those of its whole array."""
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8)


def _only_digits(cells: pa.Array) -> bool:
    codes = _bytes_of(cells)
    return bool(codes.min(initial=255) >= ord("0") and codes.max(initial=0) <= ord("9"))


def read_ids(cells: pa.Array, problems: Problems, doubts: Callable[[str], None]) -> pa.Array:
    """A column of text, as `read_id` reads each cell, and again as text. `doubts` sees the unusual ids."""

    def read(cell: str) -> str | None:
        found = read_id(cell)
        if found is None:
            return None
        text = str(found)
        doubts(text)
        return text

    lengths = pc.binary_length(cells)
    unusual = pc.greater(lengths, _LONGEST)
    if not _only_digits(cells):
        other_bytes = _bytes_of(cells).tobytes().translate(None, _PLAIN)
        if other_bytes:
            composed = other_bytes.isascii() or is_normalized("NFC", str(_bytes_of(cells).data, errors="replace"))
            cells = _tidied(cells, has_commas=b"," in other_bytes)
            no_word = _NO_WORD if composed else "[^ -~]"
            unusual = pc.or_(unusual, pc.match_substring_regex(cells, f"{_UNUSUAL}|{no_word}"))
        else:  # only a word for nothing can be unusual, and a search with _UNUSUAL takes ten times as long
            as_long = pa.array(np.isin(np.array(lengths), list(set(map(len, EMPTY))), kind="sort"))
            names_nothing = pc.is_in(pc.ascii_lower(cells.filter(as_long)), pa.array(EMPTY - {""}))
            unusual = pc.replace_with_mask(unusual, as_long, names_nothing)
    if pc.min(pc.binary_length(cells)).as_py() == 0:
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if pc.any(unusual).as_py():
        cells = pc.replace_with_mask(cells, unusual, pa.array(read_each(cells, unusual, read, problems), pa.string()))
    return cells


def _tidied(cells: pa.Array, has_commas: bool) -> pa.Array:
    """Mends at once what tends to fill a whole column: spaces around an id, 12345.0 and 12,345."""
    cells = pc.ascii_trim_whitespace(cells)
    if pc.any(pc.ends_with(cells, ".0")).as_py():
        cells = pc.replace_substring_regex(cells, f"^{_WHOLE}$", r"\1")
    if has_commas:
        grouped = pc.match_substring_regex(cells, r"^[1-9]\d{0,2}(,\d{3}){1,4}$")
        cells = pc.if_else(grouped, pc.replace_substring(cells, ",", ""), cells)
    return cells


def all_numbers(ids: pa.Array) -> bool:
    """Whether `canonical` makes a number of each of these ids."""
    doubtful = pc.or_(pc.greater(pc.binary_length(ids), 18), pc.starts_with(ids, "0"))
    others = ids.filter(doubtful) if _only_digits(ids) else ids.drop_null()
    if len(others) and type(canonical(others[0].as_py())) is not int:  # a cast that fails throughout is slow
        return False
    negative = pc.starts_with(others, "-")
    return _survive_cast(others.filter(negative), "int64") and _survive_cast(
        others.filter(pc.invert(negative)), "uint64"
    )


def _survive_cast(ids: pa.Array, number_type: str) -> bool:
    try:
        return bool(ids.cast(number_type).cast(pa.string()) == ids)
    except pa.ArrowInvalid:
        return False
