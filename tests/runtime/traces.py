"""Reads the socket addresses in strace's output."""

import re
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple

SERVICE_PORTS = range(1, 10_000)  # Ray picks its own from above these
_CALL = re.compile(r"\b(connect|bind|sendto|sendmsg|sendmmsg)(?:\(| resumed>)")
_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"')


class Call(NamedTuple):
    name: str
    host: str
    port: int


def is_loopback(host: str) -> bool:
    address = ip_address(host)
    return ((isinstance(address, IPv6Address) and address.ipv4_mapped) or address).is_loopback


def calls(trace: str) -> list[Call]:
    return [
        Call(call[1], host, int(port))
        for line in trace.splitlines()
        if (call := _CALL.search(line))
        for port, host in _ADDRESS.findall(line)
    ]


def beyond_loopback(trace: str) -> list[Call]:
    """Other services on loopback count too: a resolver or a syslog there passes on what it is sent."""
    return [call for call in calls(trace) if not is_loopback(call.host) or call.port in SERVICE_PORTS]
