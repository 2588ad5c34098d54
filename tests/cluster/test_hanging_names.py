"""A name server that never answers. The node's own `getaddrinfo` stands in for it."""

import sys

import psutil

from tests.support.waiting import wait_for

NODE = """
import os, socket, threading
look_up = socket.getaddrinfo
def hang(host, *more, **options):
    if os.path.exists("hang"):
        print("a lookup hangs", flush=True)
        threading.Event().wait()
    return look_up("127.0.0.1", *more, **options)
socket.getaddrinfo = hang
from cronce.cli.main import main
main()
"""


def test_a_node_whose_lookups_hang_gathers_no_threads_and_can_be_stopped(cluster):
    cluster.write({"job": {"command": "true"}}, lease=5)
    proxy = cluster.proxy()
    uri = cluster.server.uri(cluster.db.name, port=proxy.port).replace("127.0.0.1", "localhost")
    node = cluster.start("a", uri=uri, command=[sys.executable, "-c", NODE])
    threads = psutil.Process(node.pid).num_threads()
    (cluster.folder / "hang").touch()
    proxy.cut()
    wait_for(lambda: "a lookup hangs" in node.log())

    assert psutil.Process(node.pid).num_threads() <= threads + 3
    assert node.stop(30) == 0
