"""Which values inside a table's JSON become its columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

from recstress.logs.tables.columns import Wanted, plain
from recstress.logs.tables.formats.json_places import EACH, Step, Steps, has_objects, label_of, parsed, places_in


class Place(NamedTuple):
    source: int  # the table's own column
    steps: Steps  # from its cell to the value


@dataclass
class Column:
    name: str
    places: list[Place] = field(default_factory=list)  # several, if a key has several spellings
    # How many of the examples are of each kind.
    values: int = 0
    lists: int = 0
    objects: int = 0

    def count(self, value: object) -> None:
        if has_objects(value):
            self.objects += 1
        elif isinstance(value, list):
            self.lists += 1
        elif value not in (None, ""):
            self.values += 1

    @property
    def is_nested(self) -> bool:
        return self.lists + self.objects > self.values

    @property
    def has_objects(self) -> bool:
        return self.is_nested and self.objects > 0

    @property
    def in_list(self) -> bool:
        return EACH in self.places[0].steps

    @property
    def container(self) -> Place | None:
        """The JSON text, or the list of pairs, that must be opened to see the value. None for a plain field."""
        source, steps = self.places[0]
        for depth in reversed(range(len(steps))):
            if steps[depth].kind in ("text", "pair"):
                return Place(source, (*steps[:depth], Step(steps[depth].kind, "")))
        return None

    def each(self) -> "Column":
        return Column(self.name + EACH.label, [Place(source, (*steps, EACH)) for source, steps in self.places])

    def entry(self, name: str, number: str) -> "Column":
        """With one entry of its list, in place of each."""
        one = Step("entry", f"[{number}]", number)
        places = []
        for source, steps in self.places if self.in_list else self.each().places:
            places.append(Place(source, tuple(one if step == EACH else step for step in steps)))
        return Column(name, places)


def columns_in(header: Sequence[str], examples: Mapping[int, Sequence[str]]) -> list[Column]:
    """The table's own columns, and then all that can be reached in the examples of their cells.

    Without a header, the one column holds whole objects, and is none itself.
    """
    own = [Column(name, [Place(source, ())]) for source, name in enumerate(header)]
    found = {column.places[0]: column for column in own}
    for source, cells in examples.items():
        for cell in cells:
            for steps, value in places_in(cell if header else _object(cell)):
                place = Place(source, steps)
                if place not in found:
                    name = header[source].strip() + label_of(steps) if header else label_of(steps).removeprefix(".")
                    found[place] = Column(name, [place])
                found[place].count(value)
    # A key that is null or an empty list in one row may hold objects in another.
    parents = {Place(source, steps[:depth]) for source, steps in found for depth in range(len(steps))}
    inner = [
        column
        for place, column in found.items()
        if place.steps and column.name.isprintable() and (column.values or column.objects or place not in parents)
    ]
    return own + _spellings_joined(inner, taken={plain(column.name) for column in own if not column.is_nested})


def _object(text: str) -> object:
    value = parsed(text)
    return value if isinstance(value, dict) else {}


def _spellings_joined(columns: list[Column], taken: set[str]) -> list[Column]:
    joined: dict[tuple[str, bool], Column] = {}
    for column in columns:
        if plain(column.name) in taken and not column.in_list:
            continue
        first = joined.setdefault((plain(column.name), column.in_list), replace(column, places=[]))
        first.places += column.places
    return list(joined.values())


def chosen(columns: list[Column], wanted: Wanted) -> list[Column]:
    """The plain fields, and what else gives a field that is missing. If one stays missing, all, to be shown."""
    shown = [column for column in columns if column.container is None] + _named_entries(columns, wanted)
    shown += _whole_objects(columns, wanted)
    containers: dict[Place, list[Column]] = {}
    for column in columns:
        if column.container:
            containers.setdefault(column.container, []).append(column)
    # Pairs hold whatever a site chose to note, so they count last.
    hidden = [containers[place] for place in sorted(containers, key=lambda place: place.steps[-1].kind == "pair")]
    everything = shown + [column for more in hidden for column in more]
    lacking = _lacking(shown, wanted)
    for more in hidden:
        if lacking and _lacking(shown + more, wanted) < lacking:
            shown += more
            lacking = _lacking(shown, wanted)
    if wanted.missing([column.name for column in everything]):
        return everything
    names = set(wanted.choose_list([column.name for column in shown]))
    return _with_lists_spread([column for column in shown if column.name in names or not column.in_list], wanted)


def _lacking(columns: list[Column], wanted: Wanted) -> int:
    names = [column.name for column in columns if not column.has_objects]
    positions = [field for field, name in wanted.given.items() if name.isdecimal()]
    return len(set(wanted.missing(wanted.choose_list(names))) - set(positions))


def _whole_objects(columns: list[Column], wanted: Wanted) -> list[Column]:
    """The objects, and lists of them, that have the name of a field which may be one."""
    names = {plain(name) for field in wanted.whole for name in wanted.usual[field]}
    known = {place for column in columns for place in column.places}
    found: dict[Place, Column] = {}
    for source, steps in sorted(known):
        for depth, step in enumerate(takewhile(lambda step: step.kind == "key", steps), 1):
            place = Place(source, steps[:depth])
            if plain(step.key) in names and place not in known:
                found[place] = Column(label_of(place.steps).removeprefix("."), [place], objects=1)
    return list(found.values())


def _named_entries(columns: list[Column], wanted: Wanted) -> list[Column]:
    """For each name that the user gave with a number in brackets, as in items[0].id."""
    names = [column.name for column in columns]
    entries = []
    for name in dict.fromkeys(wanted.given.values()):
        number = re.search(r"\[(-?\d{1,6})\]", name)
        if number and name not in names:
            fitting = [
                columns[place] for place in Wanted({"it": [name]}, (), {"it": name}).by_name(names).get("it", [])
            ]
            lists = [column for column in fitting if column.in_list or column.is_nested]
            entries += [column.entry(name, str(int(number[1]))) for column in lists[:1]]
    return entries


def _with_lists_spread(columns: list[Column], wanted: Wanted) -> list[Column]:
    """Where a needed field is a list of values, each gives a row. Several such lists run side by side."""
    spread = list(columns)
    for name, places in wanted.match([column.name for column in columns]).items():
        column = columns[places[0]]
        needed = name in wanted.required or name in wanted.given
        if needed and column.is_nested and not column.has_objects and not column.in_list:
            spread[places[0]] = column.each()
    return spread
