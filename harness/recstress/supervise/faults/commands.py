"""The actor for one fault that is a command of the user's."""

import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from recstress.children import Child, Deferred
from recstress.errors import Refusal
from recstress.scenario.faults.command import Command
from recstress.scenario.faults.fault import Fault
from recstress.secret import Secrets
from recstress.supervise.faults.windows import RealWindows
from recstress.supervise.servers.commands import UserCommand

_LAST_PATIENCE = 10.0  # for an undo once the run is interrupted; then it is left to finish alone


class Setting(NamedTuple):
    """What a command needs of the run."""

    folder: str
    fill: Callable[[str], str]  # puts in the values of placeholders
    secrets: Secrets
    log: Path | None
    interrupted: Callable[[], bool]


class CommandFault:
    def __init__(self, fault: Command, setting: Setting, windows: RealWindows, notes: list[str]) -> None:
        self.faults = [fault]
        self.deed = f"the fault {fault.name} had not ended when it was due again, so it was"
        self._fault = fault
        self._setting = setting
        self._windows = windows
        self._notes = notes
        self._undo: UserCommand[Deferred] | None = None
        self._words = [setting.fill(word) for word in fault.command]
        self._undo_words = [setting.fill(word) for word in fault.undo]
        for words in filter(None, (self._words, self._undo_words)):
            self._check(words)

    def _check(self, words: list[str]) -> None:
        """Before the load, and so before there is anything to undo."""
        secrets = self._setting.secrets
        program, *_ = [secrets.expand(word) for word in words]
        if not shutil.which(Path(self._setting.folder, program).absolute() if "/" in program else program):
            raise Refusal(
                f"the fault {self._fault.name}: {secrets.mask(program)} is not a program that can be run; "
                "write a script's path from the scenario's folder, as in ./deploy.sh, and make it executable"
            )

    def start(self, _: Fault) -> None:
        """Returns when the command has ended."""
        fault, setting, windows = self._fault, self._setting, self._windows
        began = windows.open(fault)
        if fault.undo:
            self._undo = UserCommand(Deferred, self._undo_words, setting.folder, setting.secrets, setting.log)
        command = UserCommand(Child, self._words, setting.folder, setting.secrets, setting.log)
        allowed = self._time_allowed(began)
        command.wait(allowed, setting.interrupted)
        ended = windows.note_command(fault, began)
        cut_short = command.runs
        failure = command.end(allowed)
        if cut_short and setting.interrupted():
            return
        if cut_short and fault.stopped_at_until:
            self._note(f"The command of the fault {fault.name} still ran at the end of its window, and was stopped.")
        elif failure:
            raise Refusal(f"the command of the fault {fault.name} {failure}")
        elif ended > windows.length and not fault.stopped_at_until:
            raise Refusal(
                f"the command of the fault {fault.name} ran until {ended:.1f} s, but the load ended at "
                f"{windows.length:g} s, so the rest of it was not tested; make the load last over {math.ceil(ended)} s"
            )

    def _time_allowed(self, began: float) -> float:
        fault = self._fault
        if fault.until is None:
            return fault.timeout
        window_s = fault.until - fault.start
        return min(window_s, self._windows.length - began) if fault.stopped_at_until else window_s

    def stop(self, _: Fault) -> None:
        undo, self._undo = self._undo, None
        try:
            if undo:
                self._run_undo(undo)
        finally:
            self._windows.close(self._fault)

    def _run_undo(self, undo: UserCommand[Deferred]) -> None:
        fault, interrupted = self._fault, self._setting.interrupted
        began = self._windows.now()
        undo.child.begin()
        undo.wait(fault.timeout, interrupted)
        if interrupted():
            undo.wait(_LAST_PATIENCE, lambda: False)
        self._windows.note_command(fault, began)
        if undo.runs and interrupted():
            self._note(f"The undo of the fault {fault.name} had not ended with the run, and was left to finish.")
        elif failure := undo.end(fault.timeout):
            raise Refusal(f"the fault {fault.name} may still be in force: its undo {failure}")

    def _note(self, note: str) -> None:
        if note not in self._notes:
            self._notes.append(note)

    def trouble(self) -> str | None:
        return None
