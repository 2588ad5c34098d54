"""Real MongoDB servers in each arrangement that Cronce supports. Each function is a context manager."""

import os
import secrets
import shutil
import signal
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlencode

import psutil
import pymongo
import trustme
from pymongo import MongoClient
from pymongo.errors import AutoReconnect, PyMongoError

from cronce.local.mongod import OLDEST_MAJOR, REPLICA_SET, Mongod, fetch_mongod, find_mongod
from cronce.local.ports import LOOPBACK
from cronce.store.replica_set import form_replica_set
from tests.support.switchboard import Switchboard
from tests.support.waiting import wait_for

OLDEST_VERSION = f"{OLDEST_MAJOR}.0"
PASSWORD = "s3cret/p@ss:word"

_AS_MEMBER = ["--replSet", REPLICA_SET, "--oplogSize", "256"]
# By default the files of a dropped database stay open for five minutes.
_FORGETFUL = ["--setParameter", "minSnapshotHistoryWindowInSeconds=5"]
_ROOM_IN_MEMORY = 6 * 2**30


class Member(Mongod):
    """One `mongod` process, and the faults it can suffer."""

    frozen = False

    @property
    def pid(self) -> int:
        return self.child.pid

    @property
    def answers(self) -> bool:
        return self.child.poll() is None and not self.frozen

    def kill(self) -> None:
        if self.child:
            self.child.kill()

    def freeze(self) -> None:
        self.child.signal(signal.SIGSTOP)
        self.frozen = True

    def thaw(self) -> None:
        self.child.signal(signal.SIGCONT)
        self.frozen = False

    def restart(self) -> None:
        """Stop it if it runs, and start it with the same data on the same port."""
        self.stop()
        self.frozen = False
        self.start(may_move=False)


class Router(Member):
    """One `mongos` process."""

    def _own_options(self) -> list[object]:
        return []


class Server:
    """What a URI names: one member or several. Its faults strike every member."""

    def __init__(self, members: list[Member], options: dict[str, str] | None = None) -> None:
        self.members = members
        self.options = options or {}
        self.login = ""
        self.switchboard: Switchboard | None = None

    @property
    def port(self) -> int:
        return self.members[0].port

    @property
    def addresses(self) -> list[str]:
        """As the members know each other."""
        ports = self.switchboard.ports if self.switchboard else {}
        return [f"{LOOPBACK}:{ports.get(member.port, member.port)}" for member in self.members]

    def uri(self, database: str = "cronce", *, port: int | None = None) -> str:
        """With `port`, the way to a lone member through the proxy that listens there."""
        hosts = f"{LOOPBACK}:{port}" if port else ",".join(self.addresses)
        topology = {"replicaSet": REPLICA_SET} if len(self.members) > 1 else {"directConnection": "true"}
        return f"mongodb://{self.login}{hosts}/{database}?{urlencode(topology | self.options)}"

    @cached_property
    def client(self) -> MongoClient:
        return MongoClient(self.uri(), tz_aware=True, heartbeatFrequencyMS=500, appname="tests")

    def add_user(self, database: str, roles: tuple[str, ...] = ("readWrite",)) -> str:
        """The URI of a user who has only these roles, and only on this database."""
        name = f"user-{secrets.token_hex(4)}"
        roles_there = [{"role": role, "db": database} for role in roles]
        self.client.admin.command("createUser", name, pwd=PASSWORD, roles=roles_there)
        return self.uri(database).replace(f"//{self.login}", f"//{_login(name)}", 1)

    @contextmanager
    def fail_point(self, data: dict, mode: object = "alwaysOn", name: str = "failCommand") -> Iterator[None]:
        """Other tests share the session's server: narrow `data` with `namespace` or `appName`."""
        self.client.admin.command("configureFailPoint", name, mode=mode, data=data)
        try:
            yield
        finally:
            self.client.admin.command("configureFailPoint", name, mode="off")

    @contextmanager
    def sweeping_every_second(self) -> Iterator[None]:
        """TTL indexes are otherwise applied once a minute."""
        self.client.admin.command("setParameter", 1, ttlMonitorSleepSecs=1)
        try:
            yield
        finally:
            self.client.admin.command("setParameter", 1, ttlMonitorSleepSecs=60)

    def primary(self, timeout: float = 90) -> Member:
        """The member that takes writes, once there is one."""
        return wait_for(
            lambda: next((each for each in self.members if self._hello(each).get("isWritablePrimary")), None),
            timeout,
            what="a primary",
        )

    def wait_until_healthy(self, timeout: float = 90) -> None:
        """Until one member is primary and all the others with data follow it."""

        def healthy() -> bool:
            hellos = [hello for hello in map(self._hello, self.members) if not hello.get("arbiterOnly")]
            roles = sorted((h.get("isWritablePrimary", False), h.get("secondary", False)) for h in hellos)
            return roles == [(False, True)] * (len(roles) - 1) + [(True, False)]

        wait_for(healthy, timeout, what="every member to be primary or secondary")

    def step_down(self) -> Member:
        """Make the primary hand over, and return it."""
        primary = self.primary()
        with self._connect(primary, seconds=30) as client, suppress(AutoReconnect):
            client.admin.command("replSetStepDown", 11, secondaryCatchUpPeriodSecs=10)
        return primary

    def stop(self) -> None:
        for member in self.members:
            member.stop()

    def kill(self) -> None:
        for member in self.members:
            member.kill()

    def freeze(self) -> None:
        for member in self.members:
            member.freeze()

    def thaw(self) -> None:
        for member in self.members:
            member.thaw()

    def restart(self) -> None:
        for member in self.members:
            member.restart()
        self.wait_until_healthy()

    def _connect(self, member: Member, seconds: int = 2) -> MongoClient:
        return MongoClient(member.address, directConnection=True, timeoutMS=seconds * 1000, **self.options)

    def _hello(self, member: Member) -> dict:
        if member.answers:
            with suppress(PyMongoError), self._connect(member) as client:
                return client.admin.command("hello")
        return {}


@contextmanager
def replica_set(
    members: int = 1, version: str | None = None, cache_gb: float = 0.25, shared: bool = False
) -> Iterator[Server]:
    """A `shared` one makes and drops a database for each test, at a file for each index."""
    options, parent = (_AS_MEMBER + _FORGETFUL, _folder_in_memory()) if shared else (_AS_MEMBER, None)
    with _running(members, options, version, cache_gb, parent) as server:
        _form(server)
        yield server


def three_members():
    return replica_set(3)


@contextmanager
def partitionable() -> Iterator[Server]:
    """Three members that reach each other through `server.switchboard`."""
    with _running(3, _AS_MEMBER) as server, closing(Switchboard(m.port for m in server.members)) as board:
        server.switchboard = board
        _form(server)
        yield server


def oldest():
    return replica_set(version=OLDEST_VERSION)


def member_of_no_set():
    """It answers but serves nothing, as every member does while it starts."""
    return _running(1, _AS_MEMBER)


def standalone():
    return _running(1, [])


@contextmanager
def sharded(version: str | None = None, router_environment: dict[str, str] | None = None) -> Iterator[Server]:
    """A router, before a config server and one shard."""
    with (
        _running(1, ["--configsvr", "--replSet", "config"], version) as config,
        _running(1, ["--shardsvr", *_AS_MEMBER], version) as shard,
    ):
        (keeper,), (holder,) = config.members, shard.members
        form_replica_set("config", [keeper.address])
        form_replica_set(REPLICA_SET, [holder.address])
        options = ["--configdb", f"config/{keeper.address}"]
        router = Router(keeper.program.with_name("mongos"), keeper.folder / "router", options)
        with _closed_afterwards(Server([router])) as server:
            router.start(env=os.environ | (router_environment or {}))
            server.client.admin.command("addShard", f"{REPLICA_SET}/{holder.address}")
            yield server


@contextmanager
def secured(arbiter: bool = False) -> Iterator[Server]:
    """A replica set that requires TLS and a login: one member, or a primary, a secondary and an arbiter."""
    with tempfile.TemporaryDirectory(prefix="cronce-tls-") as folder:
        authority_file, certificate, key = (Path(folder, name) for name in ("ca.pem", "server.pem", "key"))
        authority = trustme.CA()
        authority.cert_pem.write_to_path(authority_file)
        authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.write_to_path(certificate)
        key.write_text(secrets.token_hex(32))
        key.chmod(0o600)
        options = [
            *(*_AS_MEMBER, "--auth", "--keyFile", key, "--tlsMode", "requireTLS"),
            *("--tlsCertificateKeyFile", certificate, "--tlsCAFile", authority_file),
            "--tlsAllowConnectionsWithoutCertificates",
        ]
        with _running(3 if arbiter else 1, options) as server:
            server.options = {"tls": "true", "tlsCAFile": str(authority_file)}
            form_replica_set(REPLICA_SET, [server.members[0].address], **server.options)
            with server._connect(server.members[0], seconds=30) as first_visitor:
                first_visitor.admin.command("createUser", "admin", pwd=PASSWORD, roles=["root"])
            server.login = _login("admin")
            server.options["authSource"] = "admin"
            if arbiter:
                _add_secondary_and_arbiter(server)
            yield server


def _form(server: Server) -> None:
    form_replica_set(REPLICA_SET, server.addresses)
    server.wait_until_healthy()
    if len(server.members) > 1:
        wait_for(lambda: _all_vote(server), 60, tolerate=(PyMongoError,))


def _add_secondary_and_arbiter(server: Server) -> None:
    admin = server.client.admin

    def add(number: int, **role: bool) -> None:
        config = admin.command("replSetGetConfig")["config"]
        config["members"].append({"_id": number, "host": server.members[number].address, **role})
        admin.command("replSetReconfig", config | {"version": config["version"] + 1})
        wait_for(lambda: admin.command("replSetGetStatus")["votingMembersCount"] > number, 60)

    # MongoDB takes no arbiter that would change the default concern unasked.
    admin.command("setDefaultRWConcern", defaultWriteConcern={"w": 1})
    add(1)
    add(2, arbiterOnly=True)
    server.wait_until_healthy()


@contextmanager
def _running(
    count: int, options: list, version: str | None = None, cache_gb: float = 0.25, parent: str | None = None
) -> Iterator[Server]:
    program = fetch_mongod(version) if version else find_mongod()
    folder = Path(tempfile.mkdtemp(prefix="cronce-mongod-", dir=parent))
    options = [*options, "--wiredTigerCacheSizeGB", cache_gb, "--setParameter", "enableTestCommands=1"]
    server = Server([Member(program, folder / str(n), options) for n in range(count)])
    try:
        with _closed_afterwards(server):
            with ThreadPoolExecutor() as pool:
                list(pool.map(Member.start, server.members))
            yield server
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _closed_afterwards(server: Server) -> Iterator[Server]:
    try:
        yield server
    finally:
        if "client" in vars(server):
            # Closing talks to the server, and would wait long for one that is frozen or dead.
            with pymongo.timeout(0.5):
                server.client.close()
        server.kill()


def _folder_in_memory() -> str | None:
    """None where it is small, as in most containers."""
    with suppress(OSError):
        if min(shutil.disk_usage("/dev/shm").free, psutil.virtual_memory().available) > _ROOM_IN_MEMORY:
            return "/dev/shm"
    return None


def _all_vote(server: Server) -> bool:
    """Until then, losing the primary would leave no majority."""
    status = server.client.admin.command("replSetGetStatus")
    return status["votingMembersCount"] == len(server.members)


def _login(name: str) -> str:
    return f"{name}:{quote(PASSWORD, safe='')}@"
