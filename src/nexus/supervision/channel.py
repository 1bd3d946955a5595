"""Typed, bounded channels that outlive the actors at either end."""

from typing import Generic, Self, TypeVar

import anyio

T = TypeVar("T")


class Channel(Generic[T]):
    """A first-in, first-out queue. Only its owner closes it, so a restart keeps what is queued."""

    def __init__(self, capacity: int) -> None:
        self._sender, self._receiver = anyio.create_memory_object_stream[T](capacity)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sender.close()
        self._receiver.close()

    def __len__(self) -> int:
        return self._receiver.statistics().current_buffer_used

    async def send(self, message: T) -> None:
        """Wait for room, then queue `message`."""
        await self._sender.send(message)

    def offer(self, message: T) -> bool:
        """Queue `message` if there is room, and say whether there was."""
        try:
            self._sender.send_nowait(message)
        except anyio.WouldBlock:
            return False
        return True

    async def receive(self) -> T:
        return await self._receiver.receive()

    async def drain(self) -> list[T]:
        """Wait for a message, then take it and all that are queued behind it."""
        first = await self.receive()
        return [first, *(self._receiver.receive_nowait() for _ in range(len(self)))]
