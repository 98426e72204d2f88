"""Where a server may listen, and who may call it."""

import hashlib
import hmac
import os
import socket
from dataclasses import dataclass
from ipaddress import ip_address

from nextclick.errors import UserError
from nextclick.runtime.ports import free_port

TOKEN_VARIABLE = "NEXTCLICK_API_TOKEN"


@dataclass(frozen=True)
class ApiToken:
    """Only a digest, since Ray stores a deployment's arguments."""

    digest: bytes

    @classmethod
    def from_environment(cls) -> "ApiToken | None":
        secret = os.environ.get(TOKEN_VARIABLE, "").strip()
        return cls(hashlib.sha256(secret.encode()).digest()) if secret else None

    def admits(self, authorization: str) -> bool:
        scheme, _, secret = authorization.partition(" ")
        offered = hashlib.sha256(secret.encode("latin-1")).digest()  # the header's own bytes
        return scheme.lower() == "bearer" and hmac.compare_digest(offered, self.digest)


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int

    @property
    def url(self) -> str:
        """Where a client on this machine finds the server."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


def require_allowed(host: str, port: int, token: ApiToken | None) -> Endpoint:
    try:
        ip = ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise UserError(f"The host must be an IP address of this machine or localhost, not {host!r}") from None
    if not ip.is_loopback and token is None:
        raise UserError(f"Other machines could reach {host}: set {TOKEN_VARIABLE} to a secret that clients must send")
    if not 0 <= port <= 65535:
        raise UserError(f"The port must be between 0 and 65535, not {port}")
    return Endpoint(str(ip), port)


def choose_endpoint(host: str, port: int, token: ApiToken | None) -> Endpoint:
    """An endpoint that is allowed and free just now. Port 0 picks one."""
    ip = require_allowed(host, port, token).host
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    try:
        with socket.create_server((ip, port or free_port(ip)), family=family) as trial:
            return Endpoint(ip, trial.getsockname()[1])
    except OSError as error:
        raise UserError(f"Cannot listen on {host} port {port}: {os.strerror(error.errno or 0)}") from None
