"""`cronce.AsyncClient`."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, Self, TypeVar

from cronce.client.links import Links
from cronce.client.methods import BaseClient
from cronce.operations.connection import find_uri
from cronce.store.database import Store

P = ParamSpec("P")
T = TypeVar("T")


class AsyncClient(BaseClient):
    """The methods of `Client`, awaited. It is tied to no event loop, so it can be made at import."""

    def __init__(
        self,
        mongo_uri: str | None = None,
        *,
        config: str | os.PathLike[str] | None = None,
        timeout: float = 15.0,
    ) -> None:
        """Without a URI, it is found as the command line finds it. `timeout` bounds each wait for MongoDB."""
        self._links = Links(find_uri(mongo_uri, config), timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """A later call connects again."""
        self._links.close()

    async def _call(
        self, operation: Callable[Concatenate[Store, P], Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await asyncio.wrap_future(self._links.submit(operation, *args, **kwargs))
