"""Whoever logs never waits for the reader, and every line is either written or counted."""

import errno
import logging
import os
import threading

from cronce.cli.stderr import SpooledStderr
from cronce.node.diversion import diverted_log
from cronce.node.log import Log, logger
from cronce.node.spool import Spool
from tests.support import wait_for

KIB = 1024


class Reader:
    def __init__(self):
        self.lines, self.reading, self.asked, self.error = [], threading.Event(), threading.Event(), None

    def write(self, lines):
        self.asked.set()
        self.reading.wait()
        if self.error:
            raise self.error
        self.lines += lines

    def spool(self, **options):
        return Spool(self.write, lambda count: f"{count} dropped", **options)


def test_a_burst_waits_for_a_slow_reader_up_to_a_bound_and_the_rest_is_counted():
    reader = Reader()
    spool = reader.spool(stalled_after=600, at_once=4 * KIB)
    spool.put(0, KIB)
    reader.asked.wait()
    for number in range(1, 10_000):
        spool.put(number, KIB)
    reader.reading.set()
    spool.close()
    assert reader.lines == [*range(8193), "1807 dropped"]
    assert spool.dropped() == 1807


def test_little_is_kept_for_a_reader_that_has_stalled_and_nothing_waits_for_it():
    reader = Reader()
    spool = reader.spool(stalled_after=0.01)
    spool.put(0, KIB)
    reader.asked.wait()
    spool.close()
    for number in range(1, 100):
        spool.put(number, KIB)
    reader.reading.set()
    wait_for(lambda: reader.lines == [*range(33), "67 dropped"])


def test_lines_that_a_full_disk_refuses_are_told_of_once_it_has_room():
    reader = Reader()
    reader.reading.set()
    reader.error, spool = OSError(errno.ENOSPC, "full"), reader.spool()
    for number in range(3):
        spool.put(number, 1)
        wait_for(lambda number=number: spool.dropped() == number + 1, interval=0.001)
    reader.error = None
    spool.put("next", 1)
    spool.close()
    assert (reader.lines, spool.dropped()) == (["3 dropped", "next"], 3)


def test_a_pipe_that_another_process_made_non_blocking_loses_nothing():
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    stream, lines = SpooledStderr(theirs, "ascii", str), [f"{number:0100}" for number in range(3000)]
    for line in lines:
        print(line, file=stream)
    print("é", file=stream)
    with open(ours) as pipe:
        assert [pipe.readline().strip() for _ in range(3001)] == [*lines, "\\xe9"]
    stream.finish()
    os.close(theirs)


def test_a_handler_of_the_application_that_blocks_holds_up_no_embedded_node(caplog):
    caplog.set_level(logging.INFO, "cronce")
    reader, handler = Reader(), logging.Handler()
    handler.emit = lambda record: reader.write([(record.getMessage(), record.threadName)])
    logger.addHandler(handler)
    said = threading.Event()

    def node():
        with diverted_log("a"):
            Log("a").say("started", "one")
            logging.getLogger("cronce").warning("two")
            said.set()

    thread = threading.Thread(target=node, name="node", daemon=True)
    try:
        thread.start()
        assert said.wait(30)
    finally:
        reader.reading.set()
        thread.join()
        logger.removeHandler(handler)
    assert (reader.lines, logger.filters) == ([("one", "node"), ("two", "node")], [])
