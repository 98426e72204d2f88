import socket

import pytest

from nextclick.errors import UserError
from nextclick.serving.access import TOKEN_VARIABLE, ApiToken, Endpoint, choose_endpoint


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_a_public_host_needs_a_token(host: str) -> None:
    with pytest.raises(UserError, match=TOKEN_VARIABLE):
        choose_endpoint(host, 0, None)


@pytest.mark.parametrize(("host", "port", "message"), [("shop", 0, "IP address"), ("127.0.0.1", 70_000, "65535")])
def test_a_malformed_endpoint_is_refused(host: str, port: int, message: str) -> None:
    with pytest.raises(UserError, match=message):
        choose_endpoint(host, port, None)


def test_a_taken_port_is_refused() -> None:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UserError, match=f"port {port}: Address already in use"):
            choose_endpoint("127.0.0.1", port, None)


def test_port_zero_picks_a_port() -> None:
    endpoint = choose_endpoint("localhost", 0, None)
    assert endpoint.host == "127.0.0.1"
    assert endpoint.port > 0


@pytest.mark.parametrize(("host", "url"), [("0.0.0.0", "http://127.0.0.1:80"), ("::", "http://[::1]:80")])
def test_the_url_is_one_that_a_client_can_use(host: str, url: str) -> None:
    assert Endpoint(host, 80).url == url


def test_only_the_token_is_admitted(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    token = ApiToken.from_environment()
    assert token is not None
    assert token.admits("Bearer secret")
    assert token.admits("bearer secret")
    assert not any(map(token.admits, ["", "secret", "Bearer ", "Bearer secrets", "Basic secret", "Bearer sécret"]))


def test_a_blank_token_is_no_token(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv(TOKEN_VARIABLE, " ")
    assert ApiToken.from_environment() is None
