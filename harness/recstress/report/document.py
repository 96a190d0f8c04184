"""A document, in no format yet. All text in it is plain; each renderer escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from recstress.verdict import Verdict


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]  # a cell that is a StrEnum, such as a verdict, is shown in its colour
    title: str = ""
    note: str = ""
    labels: int = 1  # the first columns are words; the others are figures
    deciding: Sequence[str] = ()  # the columns that a phone shows beside the first words; by default the last


@dataclass
class Text:
    text: str


@dataclass
class Bullets:
    items: list[str]
    title: str = ""


@dataclass
class Code:
    text: str
    title: str = ""
    folded: bool = False


@dataclass
class Chart:
    """A Plotly figure. Only HTML shows it."""

    title: str
    figure: dict[str, Any]
    note: str = ""
    linked: bool = False  # all such charts of a document zoom together


class Tile(NamedTuple):
    column: str
    word: str
    tone: str  # a class of the style sheet
    lines: list[str]


@dataclass
class Map:
    """Rows of coloured tiles, each row under its name. Only HTML shows it."""

    rows: dict[str, list[Tile]]
    note: str = ""
    title: str = ""


Block = Table | Text | Bullets | Code | Chart | Map


@dataclass
class Section:
    """`basis` says whether the figures are measured, simulated or assumed. A terminal shows only what is `brief`."""

    title: str
    blocks: list[Block]
    basis: str = ""
    brief: bool = False
    opens: bool = False  # it is one of the two that stand side by side under the headline

    def __post_init__(self) -> None:
        self.blocks = [block for block in self.blocks if not _empty(block)]


@dataclass
class Opening:
    """What a page's first screen answers below its headline, in sentences that need no manual."""

    happened: list[str]  # to users, and when; the worst first
    cost: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def sections(self) -> list[Section]:
        """The first two of a document."""
        past: list[Block] = [Bullets(self.happened), Bullets(self.cost, "What it cost")]
        next_steps: list[Block] = [Bullets(self.advice), Bullets(self.unchecked, "What was not checked")]
        return [
            Section("What happened to users", past, brief=True, opens=True),
            Section("What to do", next_steps, brief=True, opens=True),
        ]


class Story(NamedTuple):
    """A page's first screen."""

    headline: str
    opening: Opening


def _empty(block: Block) -> bool:
    match block:
        case Table() | Map():
            return not block.rows
        case Bullets():
            return not block.items
        case Chart():
            return not block.figure["data"]
        case _:
            return not block.text


class Case(NamedTuple):
    """A gate of one target, for JUnit."""

    suite: str
    name: str
    verdict: Verdict | None  # None if it was not judged
    message: str


@dataclass
class Document:
    title: str
    headline: str
    sections: list[Section]
    verdict: Verdict | None = None
    subtitle: str = ""
    cases: list[Case] = field(default_factory=list)
    command: str = ""  # that made it
    names: Sequence[str] = ()  # of targets and services, which a page's first screen sets off from ordinary words

    def __post_init__(self) -> None:
        self.sections = [section for section in self.sections if section.blocks]

    @property
    def brief_sections(self) -> list[Section]:
        return [section for section in self.sections if section.brief]
