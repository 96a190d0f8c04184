"""Which braces in a text are placeholders, and which placeholders there are."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from recstress.errors import suggest

ROW_FIELDS = ("user", "item", "publisher", "limit", "time", "time_ms", "region", "category", "request_id")
LISTS = ("history", "candidates")
FIELDS = (*ROW_FIELDS, *LISTS, "session")
FILES = ("user", "item")  # as in {user.COLUMN}
EVENT = "event"  # {event.COLUMN} is from the message's own row of the log
COLUMNS = (*FILES, EVENT)
REPLY = "reply"  # in a click, {reply.NAME} was kept from the reply that it came from
EACH = "each"
MAX_LIST = 5000
_FORMS = ("text", "length")
NAME = r"(?:user|item|event)\.\w[\w .-]*|[^\W\d][\w-]*(?:\.\w+)?"
_BRACES = re.compile(r"(?<!\$)(\{)?\{(" + NAME + r")((?::\w+)*)\}(?(1)\})")
_OPTIONS = re.compile(r"(?::(\d{1,9}))?(?::(text|length))?")
_AFTER_FIELD = re.compile(r"[\w)]\s*$")
_AFTER_TYPE = re.compile(r"\bfragment\s+\w+\s+on\s+\w+\s*$")


class Placeholder(NamedTuple):
    name: str
    options: str  # as written, such as ":20:length"

    @property
    def size(self) -> int:
        found = _OPTIONS.match(self.options)
        return int(found[1]) if found and found[1] else 0

    @property
    def form(self) -> str:
        return next((form for form in _FORMS if self.options.endswith(f":{form}")), "")

    @property
    def source(self) -> str:
        """What stands before its dot: one of COLUMNS, `reply`, or an earlier call."""
        return self.name.partition(".")[0] if "." in self.name else ""


class Loop(NamedTuple):
    """`{ each = "{candidates:50}", as = TEMPLATE }`: the template for each entry of a list, which is its `{each}`."""

    over: Placeholder
    template: object


def _is_meant(name: str, options: str) -> bool:
    """`{color:red}` and `{limit:5}` are objects in GraphQL, but `{histroy:5}` and `{user:txt}` are slips."""
    if not options:
        return True
    last = options.split(":")[-1]
    return bool(get_close_matches(name, LISTS, cutoff=0.75) or get_close_matches(last, _FORMS, cutoff=0.8))


def split(text: str) -> list[str | Placeholder]:
    """The literal pieces, with a placeholder between each two. `{{name}}` stands for the text `{name}`."""
    pieces: list[str | Placeholder] = []
    literal: list[str] = []
    position = depth = quotes = 0
    for match in _BRACES.finditer(text):
        doubled, name, options = match.groups()
        gap = text[position : match.start()]
        literal.append(gap)
        position = match.end()
        depth += gap.count("{") - gap.count("}")
        quotes += gap.count('"') - gap.count('\\"')
        # In GraphQL, braces after a field select its fields.
        before_selection = _AFTER_FIELD if depth > 0 else _AFTER_TYPE
        selects = quotes % 2 == 0 and before_selection.search(gap[-200:])
        if doubled:
            literal.append(match[0][1:-1])
        elif selects or not _is_meant(name, options):
            literal.append(match[0])
        else:
            pieces += ["".join(literal), Placeholder(name, options)]
            literal = []
    return [*pieces, "".join(literal) + text[position:]]


def alone(template: object) -> Placeholder | None:
    """The placeholder that is all of a text."""
    if not isinstance(template, str):
        return None
    match split(template):
        case ["", Placeholder() as found, ""]:
            return found
    return None


def as_loop(template: object) -> Loop | None:
    if not isinstance(template, dict) or template.keys() != {EACH, "as"}:
        return None
    over = alone(template[EACH])
    return Loop(over, template["as"]) if over else None


def placeholders_in(value: object) -> Iterator[Placeholder]:
    """Without the `{each}` of a loop, which needs no value from outside."""
    if loop := as_loop(value):
        yield loop.over
        yield from (found for found in placeholders_in(loop.template) if found.name != EACH)
    elif isinstance(value, str):
        yield from (piece for piece in split(value) if isinstance(piece, Placeholder))
    elif isinstance(value, dict | list):
        entries = value.values() if isinstance(value, dict) else value
        for entry in entries:
            yield from placeholders_in(entry)


def check_placeholder(found: Placeholder, further: Collection[str] = ()) -> None:
    """`further` names those that are known in this place alone."""
    name = found.name
    written = f"{{{found.name:.60}{found.options:.30}}}"
    if name == "token" and name not in further:
        raise ValueError("{token} goes into the headers of a target that has a [targets.login] table")
    if name == EACH:
        raise ValueError('{each} goes into a table such as { each = "{candidates:50}", as = { id = "{each}" } }')
    if found.source == REPLY and name not in further:
        raise ValueError(f"{written} goes into a click, and needs that name under keep in each call that gives a list")
    if name not in (*FIELDS, *further) and found.source not in COLUMNS:
        raise ValueError(
            f"unknown placeholder {written}; {suggest(name, [*FIELDS, *further])} (for plain text, write {{{written}}})"
        )
    if not _OPTIONS.fullmatch(found.options) or (found.size and name not in LISTS):
        raise ValueError(f"cannot read the placeholder {written}; it may end in :text or :length")
    if name in LISTS and not 0 < found.size <= MAX_LIST:
        raise ValueError(f"{written} needs a length from 1 to {MAX_LIST:,}, as in {{{name}:20}}")
    if found.form == "length" and name not in LISTS and (name not in further or not found.source):
        raise ValueError(f"{written}: only a list has a length")
