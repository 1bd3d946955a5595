"""The shapes that several GraphQL answers share."""

from typing import Generic, TypeVar

from msgspec import Struct, field

T = TypeVar("T")

WHO = "fragment Who on Actor { __typename login ... on User { databaseId } ... on Bot { databaseId } }"


class Many(Struct, Generic[T], rename="camel"):
    total_count: int = 0
    nodes: list[T | None] | None = None

    @property
    def items(self) -> list[T]:
        return [node for node in self.nodes or () if node is not None]

    @property
    def unread(self) -> int:
        return max(0, self.total_count - len(self.nodes or ()))


class Who(Struct, rename="camel"):
    login: str = "ghost"
    database_id: int | None = None
    kind: str = field(default="User", name="__typename")

    @property
    def name(self) -> str:
        """Without the suffix, which GraphQL leaves off, a bot could pass for a person."""
        return f"{self.login}[bot]" if self.kind == "Bot" else self.login
