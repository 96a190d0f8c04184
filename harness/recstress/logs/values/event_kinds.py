"""From a log's own words for its events to the kinds of message."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recstress.errors import suggest
from recstress.logs.tables.columns import plain
from recstress.taxonomy import CLICK, ERROR_NOTICE, IMPRESSION, ITEM_UPDATE, REQUEST

IGNORED = -1
CLICK_OR_VIEW = -2  # a click follows a list, so in a log with no requests it only opens an item
NAMES = {
    IMPRESSION: "view",
    REQUEST: "request",
    CLICK: "click",
    ITEM_UPDATE: "update",
    ERROR_NOTICE: "error",
    IGNORED: "ignore",
}
_USUAL = {
    **dict.fromkeys(("request", "requests", "recommendationrequest", "recommendation", "recommend"), REQUEST),
    **dict.fromkeys(("click", "clicks"), CLICK_OR_VIEW),
    **dict.fromkeys(("update", "updates", "itemupdate"), ITEM_UPDATE),
}
_MOST_WORDS = 1000  # that are counted one by one


class Kinds:
    """Any word that is not known or mapped is a view."""

    def __init__(self, mapped: Mapping[str, str]) -> None:
        codes = {name: kind for kind, name in NAMES.items()}
        self._mapped = mapped
        self._by_word = _USUAL | {plain(word): codes[name] for word, name in mapped.items()}
        self.words: Counter[str] = Counter()

    def of(self, word: str) -> int:
        return self._by_word.get(plain(word), IMPRESSION)

    def read_all(self, cells: pa.Array) -> NDArray[np.int8]:
        encoded = cells.dictionary_encode()
        words = encoded.dictionary.to_pylist()
        indices = np.array(encoded.indices)
        for word, count in zip(map(str.strip, words), np.bincount(indices).tolist(), strict=True):
            if word in self.words or len(self.words) < _MOST_WORDS:
                self.words[word] += count
        return np.array(list(map(self.of, words)), np.int8).take(indices)

    def unused(self) -> list[str]:
        """A note for each mapped word that the log does not have, which may be misspelt."""
        if len(self.words) >= _MOST_WORDS:  # some words were not counted
            return []
        seen = set(map(plain, self.words))
        commonest = [word for word, _ in self.words.most_common(20)]
        notes = []
        for word in self._mapped:
            if plain(word) not in seen:
                ending = f"; {suggest(word, commonest)}" if commonest else "."
                notes.append(f"The log has no event of the kind {word}{ending}")
        return notes
