"""Temporary files, and whose fault it is when one cannot be written."""

import os
import resource
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from io import BufferedRandom

from cronce.reading import MIB
from cronce.runners.setting import LaunchError, NodeFault
from cronce.runners.system import describe_error

LEAST_ROOM = 4096
_MOST_ROOM = MIB


def holding(data: bytes) -> BufferedRandom:
    """A file to read the data from."""
    try:
        return _written(data)
    except OSError as error:
        room = room_to_expect(len(data), largest := _largest_file())
        if len(data) <= room:
            raise _fault(error, room) from None
        check_room(room)
        if sys.platform == "linux" and len(data) <= largest:
            with suppress(OSError):  # Neither is at fault: other runs' inputs may be taking the room.
                return _written(data, lambda: open(os.memfd_create("input"), "w+b"))
        size = f"{len(data) / MIB:.1f} MiB"
        raise LaunchError(
            f"its input of {size} does not fit in {_folder()}: {describe_error(error)}"
        ) from None


def empty() -> BufferedRandom:
    """A file for a job to write to. A full folder still gives empty files, so that is tried first."""
    file = holding(bytes(LEAST_ROOM))
    file.truncate()
    return file


def check_room(room: int) -> None:
    try:
        _written(bytes(room)).close()
    except OSError as error:
        raise _fault(error, room) from None


def room_to_expect(wanted: int, largest_file: int) -> int:
    """What a well node has free. Were it all that is wanted, one large input could take every node out."""
    return max(LEAST_ROOM, min(wanted, _MOST_ROOM, largest_file // 2))


def _written(data: bytes, create: Callable[[], BufferedRandom] = tempfile.TemporaryFile) -> BufferedRandom:
    with ExitStack() as on_failure:
        file = on_failure.enter_context(create())
        file.write(data)
        file.seek(0)
        on_failure.pop_all()
    return file


def _largest_file() -> int:
    try:
        volume = os.statvfs(tempfile.gettempdir())
    except OSError:
        return 0
    size = volume.f_blocks * volume.f_frsize or sys.maxsize  # One without a limit says 0.
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return size if limit == resource.RLIM_INFINITY else min(size, limit)


def _fault(error: OSError, room: int) -> NodeFault:
    if tempfile.tempdir is None:  # Python takes the first folder that works, and keeps to it.
        return NodeFault("there is no temporary folder that can be written to", room)
    return NodeFault(f"cannot write to {_folder()}: {describe_error(error)}", room)


def _folder() -> str:
    return f"the temporary folder {tempfile.gettempdir()}"
