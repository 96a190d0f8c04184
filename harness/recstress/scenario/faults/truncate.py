"""A reply that is cut off."""

from pydantic import Field

from recstress.scenario.faults.fault import Connections, Fault, Toxic
from recstress.scenario.units import Size


class Truncate(Fault):
    kind: str = "truncate"
    size: Size = Field(default=24, ge=1)

    @property
    def connections(self) -> Connections:
        return Connections(lost=True, reusable=False)  # Toxiproxy counts the bytes over a connection's life

    @property
    def after_bytes(self) -> int:
        return self.size

    @property
    def reasons(self) -> tuple[str, ...]:
        """The cut may fall in a TLS handshake or record, or in a body that only the end of the stream delimits.

        It comes as a reset if the client has just written, as it does in HTTP/2.
        """
        return "truncated", "tls", "closed", "reset", "not_json", "empty_body"

    @property
    def strength(self) -> str:
        return f"{self.size:,} B"

    def toxic(self) -> Toxic:
        return Toxic("limit_data", "downstream", {"bytes": self.size})
