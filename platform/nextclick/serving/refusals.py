"""Requests that get an error for an answer."""

from pydantic_core import to_json
from starlette.responses import Response

JSON = "application/json"


class Refusal(Exception):
    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status, self.headers = status, headers

    def response(self) -> Response:
        return Response(to_json({"error": str(self)}), self.status, self.headers, JSON)


def unavailable(reason: str) -> Refusal:
    return Refusal(503, reason, {"Retry-After": "1"})


def overloaded() -> Refusal:
    return unavailable("The server is overloaded")
