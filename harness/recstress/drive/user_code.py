"""Running the user's own Python in a worker, so that a mistake in it is told with its file and line."""

import inspect
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from recstress.errors import Refusal
from recstress.scenario.small_files import small_file
from recstress.secret import Secrets


def _failure(error: BaseException, file: str, secrets: Secrets) -> Refusal:
    """At the last line of that file which was reached, though the error may come from a library."""
    place = file
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename == file:
            place = f"{file}, line {frame.lineno}"
    said = str(error)
    if isinstance(error, SyntaxError) and error.filename == file:
        place = f"{file}, line {error.lineno}"
        said = error.msg
    return Refusal(f"the hook raised {type(error).__name__} at {place}: {secrets.mask(said):.500}")


class UserFunction:
    def __init__(self, function: Callable[..., Any], name: str, file: str, secrets: Secrets) -> None:
        self._function, self._name, self._file, self._secrets = function, name, file, secrets
        if inspect.iscoroutinefunction(function):
            raise self.misuse("must be a plain function, and not async")

    def __call__(self, *arguments: object) -> Any:
        try:
            return self._function(*arguments)
        except (Exception, SystemExit) as error:
            raise _failure(error, self._file, self._secrets) from None

    def misuse(self, what: str) -> Refusal:
        return Refusal(f"{self._name} in {self._file} {self._secrets.mask(what)}")


class HookFile(NamedTuple):
    before_send: UserFunction | None
    check: UserFunction | None


def load_hook_file(name: str, secrets: Secrets) -> HookFile:
    """Runs the file afresh. It can import the modules that lie beside it."""
    path = small_file("hook", name)
    module = ModuleType(f"recstress_hook_{path.stem}")
    module.__file__ = file = str(path)
    sys.modules[module.__name__] = module  # a dataclass looks its module up
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        exec(compile(path.read_bytes(), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise _failure(error, file, secrets) from None

    def defined(name: str) -> UserFunction | None:
        function = getattr(module, name, None)
        return UserFunction(function, name, file, secrets) if function else None

    found = HookFile(defined("before_send"), defined("check"))
    if not any(found):
        raise Refusal(f"hook: {file} defines neither before_send(message) nor check(request, items)")
    return found
