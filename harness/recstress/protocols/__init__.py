"""How a planned message becomes HTTP bytes, and a reply becomes a list of items."""

from recstress.protocols.described import Described
from recstress.protocols.orp import Orp

PROTOCOLS: dict[str, type[Orp] | type[Described]] = {"orp": Orp, "http": Described}
