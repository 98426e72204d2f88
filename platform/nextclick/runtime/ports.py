"""Choosing a port for another process to listen on."""

import errno
import random
import socket

# Below those that the system hands out itself, one of which a connection could take before the listener has started.
# Ray's workers use the ports below these, and Serve's replicas those above.
_PORTS = range(20_000, 30_000)


def free_port(host: str) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    first = random.SystemRandom().randrange(len(_PORTS))
    for port in [*_PORTS[first:], *_PORTS[:first]]:
        try:
            socket.create_server((host, port), family=family).close()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            return port
    raise OSError(errno.EADDRINUSE, f"Every port from {_PORTS.start} to {_PORTS.stop - 1} is in use")
