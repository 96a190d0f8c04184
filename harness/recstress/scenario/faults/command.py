"""A command of the user's, such as a deploy. It excuses no failure, since nothing is known of what it does."""

import shlex
import textwrap
from typing import Annotated

from pydantic import AfterValidator, Field

from recstress.scenario import units
from recstress.scenario.faults.fault import OffTheNetwork

_FOR_A_SHELL = ("&&", "||", "|", ">", ">>", "&")


def _needs_no_shell(words: list[str]) -> list[str]:
    for word in words:
        if word in _FOR_A_SHELL:
            raise ValueError(f"no shell reads this command, so {word} would not work; write sh -c 'COMMAND'")
    return words


_Words = Annotated[units.Command, AfterValidator(_needs_no_shell)]


class Command(OffTheNetwork):
    kind: str = "command"
    command: _Words = Field(min_length=1)
    undo: _Words = []
    timeout: units.Seconds = Field(default=600, gt=0)
    may_fall_back: bool = False

    @property
    def on_service(self) -> bool:
        return self.may_fall_back

    @property
    def ends_by_itself(self) -> bool:
        return self.until is None and not self.undo

    @property
    def stopped_at_until(self) -> bool:
        """Whether stopping it is what ends the fault, as with stress-ng. Any other must get its work done."""
        return self.until is not None and not self.undo

    @property
    def strength(self) -> str:
        return textwrap.shorten(shlex.join(self.command), 50, placeholder=" …")
