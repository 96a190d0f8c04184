"""`[targets.login]`: where a target's token comes from."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recstress.scenario.calls import Sent
from recstress.scenario.expressions import Expression, FieldOrHeader
from recstress.scenario.units import Command, Seconds, Word


class Login(Sent):
    """With a `client_id`, the request is OAuth2's for client credentials."""

    url: str | None = None
    path: str | None = Field(default=None, pattern="^/")  # on the target itself
    command: Command = []
    client_id: str | None = None
    client_secret: str | None = None
    client_auth: Annotated[Literal["basic", "body"], Word] = "basic"
    scope: str | None = None
    token: FieldOrHeader = "access_token"
    expires_in: Expression = "expires_in"
    lifetime: Seconds | None = Field(default=None, ge=0.2)

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if "client_id" in table:
            table = {"method": "POST"} | table
        return super().prepare(table)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(map(bool, (self.url, self.path, self.command))) != 1:
            raise ValueError("give one of url, path and command")
        if bool(self.client_id) != bool(self.client_secret) or (self.scope and not self.client_id):
            raise ValueError("OAuth2 needs both client_id and client_secret")
        if self.client_id and self.body is not None:
            raise ValueError("OAuth2 sends a form; put further fields under form, not json")
        if self.command and (self.client_id or self.query or self.headers or self.form or self.body is not None):
            raise ValueError("a login by command sends no request; leave out the keys that describe one")
        return self
