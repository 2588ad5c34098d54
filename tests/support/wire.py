"""One direction of a network link, which carries MongoDB's messages for any number of connections."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress

_LARGEST_PIECE = 1 << 20
_PACKET = 1500
# How long one connection has the wire before the next has its turn.
_TURN_SECONDS = 0.005


class Wire:
    def __init__(self) -> None:
        self._bytes_per_second: float | None = None
        self._delay = self._free_at = 0.0
        self._widened = asyncio.Event()

    def narrow(self, bits_per_second: float, delay: float) -> None:
        self._bytes_per_second, self._delay = bits_per_second / 8, delay
        self._widened.clear()

    def widen(self) -> None:
        self._bytes_per_second, self._delay, self._free_at = None, 0.0, 0.0
        self._widened.set()

    async def carry(self, stream: asyncio.StreamReader) -> AsyncIterator[bytes]:
        """The next message, as it arrives. It is read no faster than that, so the sender has to wait."""
        piece = await stream.readexactly(4)
        left = int.from_bytes(piece, "little") - 4
        await self._wait(self._delay)
        while left:
            size = min(left, self._piece_size())
            piece += await stream.readexactly(size)
            await self._wait(self._take_turn(len(piece)))
            yield piece
            piece, left = b"", left - size

    def _piece_size(self) -> int:
        if self._bytes_per_second is None:
            return _LARGEST_PIECE
        return max(_PACKET, int(self._bytes_per_second * _TURN_SECONDS))

    def _take_turn(self, size: int) -> float:
        """The seconds until these bytes have passed."""
        if self._bytes_per_second is None:
            return 0
        now = time.monotonic()
        # Timers fire late, and that must not cost bandwidth.
        self._free_at = max(self._free_at, now - _TURN_SECONDS) + size / self._bytes_per_second
        return self._free_at - now

    async def _wait(self, seconds: float) -> None:
        if seconds > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._widened.wait()
