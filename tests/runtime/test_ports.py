import socket
from pathlib import Path

import psutil
import pytest

from nextclick.runtime import ports


@pytest.mark.skipif(not psutil.LINUX, reason="reads Linux's setting")
def test_a_chosen_port_is_one_that_the_system_gives_to_no_connection():
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    assert not [port for _ in range(50) if low <= (port := ports.free_port("127.0.0.1")) <= high]


def test_a_port_in_use_is_not_chosen(monkeypatch):
    with socket.create_server(("127.0.0.1", taken := ports.free_port("127.0.0.1"))):
        monkeypatch.setattr(ports, "_PORTS", range(taken, taken + 1))
        with pytest.raises(OSError, match="in use"):
            ports.free_port("127.0.0.1")
        monkeypatch.setattr(ports, "_PORTS", range(taken, taken + 3))
        assert taken not in {ports.free_port("127.0.0.1") for _ in range(20)}
