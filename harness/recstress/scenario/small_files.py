"""The files that a target names, which are read whole before the load."""

import os
import stat
from pathlib import Path

from recstress.errors import Refusal

_MOST_MIB = 16


def small_file(key: str, name: str) -> Path:
    """The path for a key such as `ca`, if it can be read at once. Opening a pipe may wait without end."""
    path = Path(os.path.expandvars(name)).absolute()
    try:
        found = path.stat()
    except OSError as error:
        raise Refusal(f"{key}: {name}: {error.strerror}") from None
    if not stat.S_ISREG(found.st_mode):
        raise Refusal(f"{key}: {name} is a folder, a pipe or a device; give a regular file of at most {_MOST_MIB} MiB")
    if found.st_size > _MOST_MIB * 2**20:
        raise Refusal(f"{key}: {name} is larger than {_MOST_MIB} MiB")
    return path
