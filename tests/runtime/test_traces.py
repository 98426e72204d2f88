import pytest

from runtime.traces import Call, beyond_loopback, calls


def ipv4(host: str, port: int) -> str:
    return f'{{sa_family=AF_INET, sin_port=htons({port}), sin_addr=inet_addr("{host}")}}'


def ipv6(host: str, port: int) -> str:
    return (
        f"{{sa_family=AF_INET6, sin6_port=htons({port}), sin6_flowinfo=htonl(0), "
        f'inet_pton(AF_INET6, "{host}", &sin6_addr), sin6_scope_id=0}}'
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"7 connect(3, {ipv4('203.0.113.9', 80)}, 16) = -1 ENETUNREACH", Call("connect", "203.0.113.9", 80)),
        (f"7 connect(3, {ipv6('2001:db8::1', 443)}, 28 <unfinished ...>", Call("connect", "2001:db8::1", 443)),
        (f"7 connect(3, {ipv4('127.0.0.53', 53)}, 16) = 0", Call("connect", "127.0.0.53", 53)),
        (f'7 sendto(3, ""..., 9, 0, {ipv4("203.0.113.9", 514)}, 16) = 9', Call("sendto", "203.0.113.9", 514)),
        (f"7 <... sendmmsg resumed>[{{msg_name={ipv4('203.0.113.9', 9)}}}], 1, 0)", Call("sendmmsg", "203.0.113.9", 9)),
        (f"7 bind(3, {ipv4('0.0.0.0', 0)}, 16) = 0", Call("bind", "0.0.0.0", 0)),
        (f"7 bind(3, {ipv6('::', 9101)}, 28) = 0", Call("bind", "::", 9101)),
    ],
)
def test_a_call_beyond_loopback_is_found(line: str, expected: Call) -> None:
    assert beyond_loopback(line) == [expected]


def test_loopback_and_unix_sockets_pass() -> None:
    trace = f"""
        7 connect(3, {ipv4("127.0.0.1", 40000)}, 16) = 0
        7 bind(3, {ipv6("::ffff:127.0.0.1", 0)}, 28) = 0
        7 bind(3, {ipv6("::1", 0)}, 28) = 0
        7 connect(3, {{sa_family=AF_UNIX, sun_path="raylet"}}, 110) = 0
    """
    assert len(calls(trace)) == 3
    assert beyond_loopback(trace) == []
