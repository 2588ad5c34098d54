"""The socket of `--http`."""

import os
import socket

from cronce.local.ports import LISTENER_VARIABLE, listen_on_loopback
from cronce.web import address


def test_the_body_of_an_answer_does_not_wait_for_its_headers_to_be_acknowledged():
    with (
        address.listen("127.0.0.1:0", guarded=False) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_socket_from_dev_is_used_and_not_passed_on(monkeypatch):
    with listen_on_loopback(0) as given:
        descriptor = os.dup(given.fileno())
        os.set_inheritable(descriptor, True)
        monkeypatch.setenv(LISTENER_VARIABLE, str(descriptor))
        with address.listen(f"127.0.0.1:{given.getsockname()[1]}", guarded=False) as listener:
            assert (listener.fileno(), listener.get_inheritable()) == (descriptor, False)
    assert LISTENER_VARIABLE not in os.environ


def test_a_dashboard_of_dev_whose_usual_port_is_taken_gets_another():
    with listen_on_loopback(0) as first, listen_on_loopback(first.getsockname()[1]) as second:
        assert second.getsockname()[0] == "127.0.0.1"
        assert second.getsockname() != first.getsockname()
