"""Requests that get no answer."""


class Refusal(Exception):
    def __init__(self, status: int, reason: str, **headers: str) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


def unavailable(reason: str) -> Refusal:
    return Refusal(503, reason, Retry_After="1")
