"""The Serve deployment that answers requests. It routes by hand: a web framework would cost 40% of the throughput."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from nextclick.errors import UserError
from nextclick.recommender.folder import load
from nextclick.serving.access import ApiToken
from nextclick.serving.openapi import describe_api
from nextclick.serving.schema import MAX_BODY_BYTES, Health, Problem, RecommendRequest, RecommendResponse, ScoredItem

PROBES = ("/healthz", "/readyz")


class Replica:
    def __init__(self, model: Path, token: ApiToken | None) -> None:
        self._recommender = load(model)
        self._token = token
        self._routes: dict[str, tuple[str, Callable[[Request], Awaitable[Response]]]] = {
            "/v1/recommend": ("POST", self._recommend),
            "/openapi.json": ("GET", self._describe),
            **dict.fromkeys(PROBES, ("GET", self._report_health)),
        }
        # Serve sends no request before this returns. An empty session skips the model, so score a real one too.
        popular = self._recommender.recommend([], k=2)
        self._recommender.recommend([item.item_id for item in popular])

    async def __call__(self, request: Request) -> Response:
        path = request.scope["path"]
        if self._token and path not in PROBES and not self._token.admits(request.headers.get("authorization", "")):
            return _refuse(401, "Authorization: send the API token as 'Bearer TOKEN'", {"WWW-Authenticate": "Bearer"})
        if path not in self._routes:
            return _refuse(404, "No such path; /openapi.json lists them")
        method, handle = self._routes[path]
        if request.method != method:
            return _refuse(405, f"{path} takes {method}", {"Allow": method})
        try:
            return await handle(request)
        except ValidationError as error:
            return _refuse(422, str(UserError.of(error)))
        except UserError as error:
            return _refuse(422, str(error))

    async def _recommend(self, request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                return _refuse(413, f"body: longer than {MAX_BODY_BYTES} bytes")
        query = RecommendRequest.model_validate_json(body)
        found = self._recommender.recommend(
            query.items,
            query.k,
            user_id=query.user_id,
            exclude_seen=query.exclude_seen,
            exclude=query.exclude,
            candidates=query.candidates,
        )
        return _reply(
            RecommendResponse(
                items=[ScoredItem(item_id=item.item_id, score=item.score) for item in found],
                model_version=self._recommender.version,
                unknown_items=found.unknown_items,
                fallback=found.fallback,
            )
        )

    async def _report_health(self, _request: Request) -> Response:
        return _reply(Health(model_version=self._recommender.version))

    async def _describe(self, _request: Request) -> Response:
        return JSONResponse(describe_api(needs_token=self._token is not None))


def _reply(body: BaseModel, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(body.model_dump_json(), status, headers, media_type="application/json")


def _refuse(status: int, reason: str, headers: dict[str, str] | None = None) -> Response:
    return _reply(Problem(error=reason), status, headers)
