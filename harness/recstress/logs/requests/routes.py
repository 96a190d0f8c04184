"""The routes of recorded requests: their methods and paths, with * for each part that is an id."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recstress.logs.events.log import Tell, silently
from recstress.logs.events.warning_signs import Span
from recstress.logs.files.damage import Damage
from recstress.logs.files.database import compute
from recstress.logs.files.folders import files_in
from recstress.logs.requests.reading import RequestTables
from recstress.logs.tables.table import Cells
from recstress.logs.values.ids_and_counts import Problems
from recstress.scenario.log_options import Reading
from recstress.scenario.match import ANYTHING

# Words in a path after which an id stands, with what it is the id of.
COLLECTIONS = {
    **dict.fromkeys(("u", "user", "users", "customer", "customers", "visitors", "readers", "members"), "user"),
    **dict.fromkeys(("p", "item", "items", "product", "products", "article", "articles", "sku", "skus"), "item"),
    **dict.fromkeys(("movies", "videos", "tracks", "books"), "item"),
}
_EXAMPLES = 20  # of a route
_MOST_PARTS = 12  # of a path
_MOST_ROUTES = 5000  # that are kept in memory
_VARIETY = 20  # so many different words in one place are ids
_COMMON = 0.05  # but not one with this share of the requests there
_WORD = r"[A-Za-z_.:~-]{0,24}|[a-z_.:-]{0,40}|v\d[a-z\d.]{0,8}|[ui]2[ui]"
_ENDING = r":[A-Za-z]{2,20}$|\.(json|html?|php|xml|css|js|png|jpe?g|gif|svg|webp|woff2?)$"
_GROUPS = f"""
    select method, list_transform(string_split(path, '/')[:{_MOST_PARTS}],
            lambda part: if(regexp_full_match(part, '{_WORD}'), part, '*' || regexp_extract(part, '{_ENDING}'))),
        count(*), bool_or(status in ('201', '202', '204')), min(place, {_EXAMPLES})
    from batch group by all order by min(place)"""


class Example(NamedTuple):
    query: str
    body: str


class _Key(NamedTuple):
    method: str
    parts: tuple[str, ...]


@dataclass
class Route:
    method: str
    parts: tuple[str, ...]  # of its path; the first is empty
    requests: int = 0
    acknowledged: bool = False  # some request got a status that says "done", and not a result
    examples: list[Example] = field(default_factory=list)

    @property
    def path(self) -> str:
        return "/".join(self.parts)


class Routes(RequestTables):
    """Reads all the requests of a file or folder, in bounded memory."""

    def __init__(self, path: Path, reading: Reading, tell: Tell = silently) -> None:
        self.path, self.files, self.damage = path, files_in(path), Damage()
        super().__init__(path, self.files, reading, self.damage)
        self._routes: dict[_Key, Route] = {}
        self._id_places: set[tuple[_Key, int]] = set()  # each is the start of a route, with the route's length
        edges_ms: list[int] = []
        for file in self.files:
            for cells in self.requests_in(file):
                edges_ms += self._add_all(file, cells)
                tell(f"Reading {path.name}: {self.damage.read:,} rows")
        self.damage.refuse_if_mostly(path)
        self._find_ids()
        self.span = Span(min(edges_ms), max(edges_ms))

    @property
    def commonest(self) -> list[Route]:
        return sorted(self._routes.values(), key=lambda route: (-route.requests, route.parts, route.method))

    def _add_all(self, path: Path, cells: Cells) -> Iterator[int]:
        """Gives their first and their last time."""
        problems: Problems = {}
        timed = pa.record_batch({"time_ms": self._time(cells, problems), "place": np.arange(len(cells.lines))})
        sound = self._sound(path, cells, timed, problems)
        if not len(sound):
            return
        yield from pc.min_max(sound["time_ms"]).as_py().values()
        columns = {name: cells.fields[name].take(sound["place"]) for name in ("method", "path", "status")}
        groups = compute(_GROUPS, place=sound["place"], **columns)
        queries, bodies = cells.fields["query"], cells.fields["body"]
        for method, parts, requests, acknowledged, places in zip(*groups.to_pydict().values(), strict=True):
            examples = [Example(queries[place].as_py(), bodies[place].as_py()) for place in places]
            self._add(Route(method, tuple(parts), requests, acknowledged, examples))
        if len(self._routes) > _MOST_ROUTES:
            self._find_ids()
            kept = self.commonest[:_MOST_ROUTES]
            self._routes = {_Key(route.method, route.parts): route for route in kept}

    def _add(self, route: Route) -> None:
        whole = self._routes.setdefault(_Key(route.method, route.parts), Route(route.method, route.parts))
        whole.requests += route.requests
        whole.acknowledged |= route.acknowledged
        whole.examples += route.examples[: _EXAMPLES - len(whole.examples)]

    def _find_ids(self) -> None:
        """Those that look like words, from the left of the paths to the right."""
        for depth in range(1, _MOST_PARTS):
            siblings: defaultdict[tuple[_Key, int], list[Route]] = defaultdict(list)
            for key, route in list(self._routes.items()):
                if depth < len(route.parts):
                    siblings[_Key(route.method, route.parts[:depth]), len(route.parts)].append(route)
                    del self._routes[key]
            for place, routes in siblings.items():
                ids = self._ids_among(place, routes, depth)
                for route in routes:
                    if route.parts[depth] in ids:
                        route.parts = (*route.parts[:depth], ANYTHING, *route.parts[depth + 1 :])
                    self._add(route)

    def _ids_among(self, place: tuple[_Key, int], routes: list[Route], depth: int) -> set[str]:
        words: Counter[str] = Counter()
        for route in routes:
            words[route.parts[depth]] += route.requests
        candidates = {word for word in words if word and ANYTHING not in word}
        parts = routes[0].parts
        if parts[depth - 1] in COLLECTIONS and depth + 1 < len(parts):
            return candidates - {"me"}
        if len(candidates) >= _VARIETY and depth > 1:  # a site has many sections, and none is an id
            self._id_places.add(place)
        if place not in self._id_places:
            return set()
        common = _COMMON * words.total()
        return {word for word in candidates if words[word] <= common}
