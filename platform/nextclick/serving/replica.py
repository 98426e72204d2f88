"""The Serve deployment that answers requests. It routes by hand: a web framework would cost 40% of the throughput."""

import asyncio
import gc
import time

import torch
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from nextclick.errors import UserError
from nextclick.serving.access import ApiToken
from nextclick.serving.follower import Follower
from nextclick.serving.handlers import Handlers
from nextclick.serving.options import Service
from nextclick.serving.refusals import Refusal, unavailable
from nextclick.serving.routes import ROUTES, Route
from nextclick.serving.schema import MAX_BODY_BYTES

_BODY_SECONDS = 10
_GARBAGE_THRESHOLD = 20_000  # a batch holds more objects than the usual 700, and nearly none is in a cycle


class Replica:
    async def __init__(self, service: Service, name: str, token: ApiToken | None) -> None:  # type: ignore[misc]
        """Serve awaits this, and sends no request before it returns."""
        torch.set_num_threads(1)
        gc.set_threshold(_GARBAGE_THRESHOLD)
        self._token, self._room = token, service.options.max_queue
        self._follower = Follower(service, name)
        self._handlers = Handlers(self._follower, token is not None)
        await self._follower.start()

    async def __call__(self, request: Request) -> Response:
        started, path, status = time.perf_counter(), request.scope["path"], 500
        self._room -= 1
        try:
            route = self._admit(path, request)
            bodies = [_parsed(route.request, await _body(request))] if route.request else []
            answer = await getattr(self._handlers, route.handler)(*bodies)
            status = 200
            return answer if isinstance(answer, Response) else Response(to_json(answer), media_type="application/json")
        except Refusal as refusal:
            status = refusal.status
            return Response(to_json({"error": str(refusal)}), status, refusal.headers, "application/json")
        finally:
            self._room += 1
            self._follower.counts.observe(path if path in ROUTES else "other", status, time.perf_counter() - started)

    def _admit(self, path: str, request: Request) -> Route:
        route = ROUTES.get(path)
        if not (route and route.is_open):
            if self._token and not self._token.admits(request.headers.get("authorization", "")):
                raise Refusal(401, "Authorization: send the API token as 'Bearer TOKEN'", WWW_Authenticate="Bearer")
            if (
                not self._token
                and (b"sec-fetch-site", b"cross-site") in request.scope["headers"]
                and request.method != "GET"
            ):
                raise Refusal(403, "Without an API token, pages of other sites may not call this server")
            if self._room < 0:
                raise unavailable("The server is overloaded")
        if not route:
            raise Refusal(404, "No such path; /openapi.json lists them")
        if request.method != route.method:
            raise Refusal(405, f"{path} takes {route.method}", Allow=route.method)
        return route


def _parsed(kind: type[BaseModel], body: bytearray) -> BaseModel:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        is_misshapen = any(
            problem["loc"][:1] not in [(name,) for name in kind.model_fields] for problem in error.errors()
        )
        hint = f". The body is a JSON object with {', '.join(kind.model_fields)}" * is_misshapen
        raise Refusal(422, str(UserError.of(error))[:1000] + hint) from None


async def _body(request: Request) -> bytearray:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise Refusal(413, f"body: longer than {MAX_BODY_BYTES} bytes")
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"body: not whole after {_BODY_SECONDS} seconds") from None
    return body
