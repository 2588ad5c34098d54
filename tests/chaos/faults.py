"""The faults. Each is a generator: it strikes, yields for how long to leave things so, and repairs."""

import random
import resource
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from pymongo.errors import PyMongoError

from tests.chaos.evidence import Harm
from tests.support.cluster import Cluster, NodeProcess
from tests.support.points import Point
from tests.support.processes import kill_all
from tests.support.proxy import Proxy
from tests.support.servers import Server

LEASE = 5
Pauses = Iterator[float]

_CLAIMS = (Point.CLAIM, Point.CLAIM_BATCH, Point.RESERVE, Point.CLAIM_FOR_TASK, Point.CLAIM_WAITING)


@dataclass(eq=False)
class Host:
    """A place where a node runs, and is started again when it has gone."""

    cluster: Cluster
    name: str
    proxy: Proxy
    clock: float | None
    command: list[str]
    node: NodeProcess | None = None

    def start(self) -> None:
        options = {"proxy": self.proxy, "clock": self.clock, "command": self.command}
        self.node = self.cluster.start(self.name, wait=False, piped=True, **options)

    @property
    def ready(self) -> bool:
        return "joined with" in self.node.log()

    def restart(self) -> Pauses:
        self.start()
        while self.node.alive and not self.ready:
            yield 0.2

    def helpers(self, word: str) -> list[psutil.Process]:
        found = []
        for process in self.node.descendants():
            with suppress(psutil.Error):
                if any(part.startswith("cronce.runners.") and word in part for part in process.cmdline()):
                    found.append(process)
        return found


def _a_while(dice: random.Random) -> float:
    """From a hiccup to well past the lease."""
    return dice.uniform(0.1, 2) * LEASE


def kill_node(host: Host, dice: random.Random) -> Pauses:
    host.node.kill()
    yield dice.uniform(0, LEASE)
    yield from host.restart()


def lose_host(host: Host, dice: random.Random) -> Pauses:
    host.node.lose_host()
    yield _a_while(dice)
    yield from host.restart()


def terminate_node(host: Host, dice: random.Random) -> Pauses:
    host.node.signal(signal.SIGTERM)
    if dice.random() < 0.5:
        yield 0.5
        host.node.signal(signal.SIGTERM)
    while host.node.alive:
        yield 0.2
    assert host.node.wait() == 0, f"{host.node} exited with {host.node.wait()} at SIGTERM"
    yield from host.restart()


def freeze_node(host: Host, dice: random.Random) -> Pauses:
    host.node.freeze()
    yield _a_while(dice)
    host.node.thaw()


def kill_supervisor(host: Host, dice: random.Random) -> Pauses:
    kill_all(host.helpers("supervisor"))
    yield 1


def kill_workers(host: Host, dice: random.Random) -> Pauses:
    kill_all(host.helpers("worker"))
    yield 1


def hang_supervisor(host: Host, dice: random.Random) -> Pauses:
    """For long enough to tell a node that replaces it from one that waits for it."""
    supervisors = host.helpers("supervisor")
    for supervisor in supervisors:
        with suppress(psutil.NoSuchProcess):
            supervisor.suspend()
    yield dice.uniform(4.5, 5) * LEASE
    for supervisor in supervisors:
        with suppress(psutil.NoSuchProcess):
            supervisor.resume()


def forbid_processes(host: Host, dice: random.Random) -> Pauses:
    """The supervisor can open no pipe or file. Unlike a limit on processes, that binds root too."""
    limits = {}
    for _ in range(round(dice.uniform(1, 4) * LEASE)):
        for supervisor in set(host.helpers("supervisor")) - set(limits):  # A new one is no cure.
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                if _is_serving(supervisor):
                    limits[supervisor] = _, hard = supervisor.rlimit(resource.RLIMIT_NOFILE)
                    supervisor.rlimit(resource.RLIMIT_NOFILE, (3, hard))
        yield 1
    for supervisor, limit in limits.items():
        with suppress(psutil.NoSuchProcess):
            supervisor.rlimit(resource.RLIMIT_NOFILE, limit)


def _is_serving(supervisor: psutil.Process) -> bool:
    """It catches SIGCHLD. Before that it would raise the limit again, or die in Python's own start-up."""
    caught = Path(f"/proc/{supervisor.pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return bool(int(caught, 16) >> (signal.SIGCHLD - 1) & 1)


def leave_log_unread(host: Host, dice: random.Random) -> Pauses:
    with host.node.log_pipe.unread():
        yield dice.uniform(2, 4) * LEASE


def step_clock(host: Host, dice: random.Random) -> Pauses:
    host.node.clock.set(dice.uniform(-300, 300))
    yield 1


def cut_off(host: Host, dice: random.Random) -> Pauses:
    host.proxy.cut()
    yield from _until_healed(host, dice)


def black_hole(host: Host, dice: random.Random) -> Pauses:
    host.proxy.black_hole()
    yield from _until_healed(host, dice)


def narrow_link(host: Host, dice: random.Random) -> Pauses:
    """From a link that a burst just fits through to one that it fills for seconds."""
    host.proxy.narrow(10 ** dice.uniform(5, 6.5), delay=dice.uniform(0.02, 0.3))
    yield LEASE
    yield from _until_healed(host, dice)


def delay_claims(host: Host, dice: random.Random) -> Pauses:
    host.proxy.delay_requests(_CLAIMS, _a_while(dice))
    yield from _until_healed(host, dice)


def delay_writes(host: Host, dice: random.Random) -> Pauses:
    host.proxy.delay_requests(seconds=_a_while(dice), at=_some_writes(dice))
    yield from _until_healed(host, dice)


def lose_claim_replies(host: Host, dice: random.Random) -> Pauses:
    host.proxy.drop_replies(_CLAIMS, reset=dice.random() < 0.5)
    yield from _until_healed(host, dice)


def lose_write_replies(host: Host, dice: random.Random) -> Pauses:
    host.proxy.drop_replies(_some_writes(dice), reset=dice.random() < 0.5)
    yield from _until_healed(host, dice)


def crash_after_a_write(host: Host, dice: random.Random) -> Pauses:
    """MongoDB applies a write, and the host is gone before it hears so."""
    collection = dice.choice(["job_locks", "runs", "tasks"])
    fault = host.proxy.drop_replies(lambda command: _writes(command) and collection in command.values(), 1)
    for _ in range(100):
        if not fault.landed:
            yield 0.05
    host.node.lose_host()
    host.proxy.heal()
    yield from host.restart()


def step_down_primary(server: Server, dice: random.Random) -> Pauses:
    with suppress(PyMongoError):  # Refused while no secondary has caught up.
        server.step_down()
    yield 3 * LEASE


def kill_primary(server: Server, dice: random.Random) -> Pauses:
    primary = server.primary()
    primary.kill()
    yield dice.uniform(1, 15)
    primary.restart()
    yield 6 * LEASE


def freeze_primary(server: Server, dice: random.Random) -> Pauses:
    primary = server.primary()
    primary.freeze()
    yield dice.uniform(1, 15)
    primary.thaw()
    yield 6 * LEASE


def freeze_mongodb(server: Server, dice: random.Random) -> Pauses:
    server.freeze()
    yield dice.uniform(1, 3 * LEASE)
    server.thaw()
    yield 6 * LEASE


def isolate_primary(server: Server, dice: random.Random) -> Pauses:
    """Until it steps down, it still answers the nodes, and takes writes that will be undone."""
    server.switchboard.sever(server.primary().port, [member.port for member in server.members])
    yield dice.uniform(5, 20)
    server.switchboard.heal()
    yield 6 * LEASE


def part_two_members(server: Server, dice: random.Random) -> Pauses:
    """The primary and a secondary. The third member reaches both, so there is still a majority."""
    primary = server.primary()
    secondary = dice.choice([member for member in server.members if member is not primary])
    server.switchboard.sever(primary.port, [secondary.port])
    yield dice.uniform(5, 20)
    server.switchboard.heal()
    yield 3 * LEASE


def _some_writes(dice: random.Random):
    own_dice = random.Random(dice.random())  # The proxy throws them, on its thread.
    return lambda command: _writes(command) and own_dice.random() < 0.3


def _writes(command: dict) -> bool:
    return "writeConcern" in command


def _until_healed(host: Host, dice: random.Random) -> Pauses:
    yield _a_while(dice)
    host.proxy.heal()


HOST_FAULTS: dict[Callable, Harm | None] = {
    **dict.fromkeys((kill_node, kill_supervisor, kill_workers), Harm.KILLED),
    **dict.fromkeys((lose_host, freeze_node, hang_supervisor, cut_off, black_hole), Harm.SILENCED),
    **dict.fromkeys((terminate_node, crash_after_a_write, narrow_link), Harm.HAMPERED),
    **dict.fromkeys((delay_claims, delay_writes, lose_claim_replies, lose_write_replies), Harm.HAMPERED),
    forbid_processes: Harm.UNFIT,
    # These excuse nothing: the node must go on as if it were well.
    **dict.fromkeys((step_clock, leave_log_unread), None),
}
SERVER_FAULTS = (
    *(step_down_primary, kill_primary, freeze_primary, freeze_mongodb),
    *(isolate_primary, part_two_members),
)
