"""A document that cannot be read, as after an edit by hand, must not hide those that are read with it."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TypeVar

from cronce.store.connection import Doc

T = TypeVar("T")

_tell: ContextVar[Callable[[Exception], None] | None] = ContextVar("tell", default=None)


def skip_unreadable(tell: Callable[[Exception], None]) -> None:
    """From now on, in this task and those that it starts. Elsewhere such a document is an error."""
    _tell.set(tell)


def read_each(read: Callable[[Doc], T], docs: Iterable[Doc]) -> list[T]:
    found = []
    for doc in docs:
        try:
            found.append(read(doc))
        except Exception as error:
            if (tell := _tell.get()) is None:
                raise
            error.add_note(f"The document's _id is {doc.get('_id')!r}.")
            tell(error)
    return found
