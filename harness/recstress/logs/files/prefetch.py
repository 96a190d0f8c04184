"""Two stages of reading at once. Arrow and DuckDB let go of the interpreter while they work."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def prefetched(items: Iterator[T]) -> Iterator[T]:
    """The same items, none of which is None. The next is made in a thread while the caller has this one.

    Nothing is made ahead of the second, since a look at a file's start takes only the first.
    """
    yield from islice(items, 1)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while True:
            item = coming.result()
            if item is None:
                return
            coming = thread.submit(next, items, None)
            yield item
