"""A node's standard error is a pipe that nobody reads, or worse."""

import fcntl
import json
import logging
import os
import re
import signal
import threading
from contextlib import contextmanager

import httpx
import pytest

import cronce
from cronce.local.child import Child
from tests.support import wait_for
from tests.support.cluster import CRONCE
from tests.support.processes import port_of

JOBS = {"tick": {"every": 1, "command": "true"}, "mail": {"call": "builtins:int"}}


@contextmanager
def node_logging_to(cluster, stderr, *flags):
    cluster.write(JOBS)
    command = [*CRONCE, "start", "--log-format", "json", "--log-level", "debug", *flags]
    node = Child(command, cwd=cluster.folder, env=cluster.env, stdout=stderr, stderr=stderr)
    os.close(stderr)
    try:
        wait_for(lambda: cluster.db.nodes.find_one({"ready": True}), 60)
        yield node
    finally:
        node.kill()


def small_pipe():
    ours, theirs = os.pipe()
    fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, 4096)
    return open(ours, "rb"), theirs


def send_mail(cluster, count):
    """Each message is two lines of the log."""
    with cronce.Client(cluster.uri) as client:
        client.enqueue_many("mail", [None] * count)
    wait_for(lambda: not cluster.db.tasks.find_one({"state": {"$ne": "done"}}), 60)


def dropped(node):
    text = httpx.get(f"http://127.0.0.1:{port_of(node.pid)}/metrics", trust_env=False, timeout=30).text
    return float(re.search(r"^cronce_log_lines_dropped_total (\S+)", text, re.MULTILINE)[1])


def test_with_an_unread_log_jobs_go_on_lines_are_counted_and_sigterm_works(cluster):
    pipe, theirs = small_pipe()
    with pipe, node_logging_to(cluster, theirs, "--http", "127.0.0.1:0") as node:
        send_mail(cluster, 200)
        wait_for(lambda: dropped(node), 60)
        ticks = len(cluster.runs("tick", state="succeeded"))
        wait_for(lambda: len(cluster.runs("tick", state="succeeded")) > ticks)
        node.signal(signal.SIGTERM)
        assert node.wait(30) == 0
        assert cluster.db.nodes.count_documents({}) == 0


@pytest.mark.slow
def test_once_the_log_is_read_again_a_line_says_how_many_were_dropped(cluster):
    pipe, theirs = small_pipe()
    with pipe, node_logging_to(cluster, theirs, "--http", "127.0.0.1:0") as node:
        send_mail(cluster, 200)
        wait_for(lambda: dropped(node), 60)
        notice = next(line for line in map(json.loads, pipe) if line["action"] == "log_dropped")
        assert notice["count"] == dropped(node)


@pytest.mark.slow
def test_a_slow_reader_gets_every_line_of_a_burst_and_the_last_one(cluster):
    (pipe, theirs), lines = small_pipe(), []

    def read_slowly():
        for line in pipe:
            lines.append(json.loads(line))
            threading.Event().wait(0.002)

    reader = threading.Thread(target=read_slowly, daemon=True)
    reader.start()
    with pipe, node_logging_to(cluster, theirs) as node:
        send_mail(cluster, 2000)
        node.signal(signal.SIGTERM)
        assert node.wait(60) == 0
        reader.join(30)
    actions = [line["action"] for line in lines if line.get("job") == "mail"]
    assert (actions.count("started"), actions.count("succeeded")) == (2000, 2000)
    assert [line["time"][:19] for line in lines] == sorted(line["time"][:19] for line in lines)
    assert lines[-1]["action"] == "stopped"


def closed_pipe():
    ours, theirs = os.pipe()
    os.close(ours)
    return theirs


def full_disk():
    return os.open("/dev/full", os.O_WRONLY)


@pytest.mark.slow
@pytest.mark.parametrize("broken", [closed_pipe, full_disk])
def test_a_log_that_cannot_be_written_costs_only_its_lines(cluster, broken):
    with node_logging_to(cluster, broken(), "--http", "127.0.0.1:0") as node:
        send_mail(cluster, 5)
        wait_for(lambda: dropped(node) >= 10)
        node.signal(signal.SIGTERM)
        assert node.wait(30) == 0


@pytest.mark.slow
def test_an_embedded_node_goes_on_and_stops_while_a_handler_of_the_application_blocks(cluster):
    released, handler, logger = threading.Event(), logging.Handler(), logging.getLogger("cronce")
    handler.emit = lambda record: released.wait()
    failing = {"tick": {"every": 1, "command": "false"}}  # Warnings need no level to be set.
    logger.addHandler(handler)
    try:
        with cronce.Node(cluster.write(failing), mongo_uri=cluster.uri):
            wait_for(lambda: len(cluster.runs("tick", state="failed")) >= 3, 60)
        assert cluster.db.nodes.count_documents({}) == 0
    finally:
        released.set()
        logger.removeHandler(handler)
