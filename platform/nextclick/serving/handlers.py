"""What each route does with a valid request."""

import asyncio
import secrets
import time
from importlib.resources import files

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import Response

from nextclick.online.events import Event
from nextclick.recommender.recommender import Query
from nextclick.serving.batching import Batcher
from nextclick.serving.follower import Follower
from nextclick.serving.metrics import exposition
from nextclick.serving.openapi import describe_api
from nextclick.serving.schema import BatchRequest, EventsRequest, ItemsRequest, RecommendRequest, Status

_BATCH = 64


class Handlers:
    """Answers are plain dictionaries in the form of `schema`: building its models would cost more than scoring."""

    def __init__(self, follower: Follower, needs_token: bool) -> None:
        self._follower, self._needs_token = follower, needs_token
        self._score = Batcher(self._score_batch, _BATCH).submit

    async def recommend(self, request: RecommendRequest) -> dict:
        items, user = request.items, request.user_id
        if request.session_id:
            posted, owner = await self._follower.clicks.look_up(request.session_id)
            items, user = posted + items, user or owner
        return await self._score(
            Query(items, user, request.k, request.exclude_seen, request.exclude or (), request.candidates)
        )

    async def recommend_batch(self, batch: BatchRequest) -> dict:
        """In parts, so that other requests get their turn."""
        responses = []
        for start in range(0, len(batch.requests), _BATCH):
            responses += await asyncio.gather(*map(self.recommend, batch.requests[start : start + _BATCH]))
        return {"responses": responses}

    async def events(self, request: EventsRequest) -> dict:
        now = time.time()
        events = [
            Event(c.session_id, c.item_id, c.event_id, c.user_id, c.timestamp.timestamp() if c.timestamp else now, now)
            for c in request.events
        ]
        accepted = await self._follower.clicks.store(events)
        self._follower.counts.totals.update(events=accepted, duplicate_events=len(events) - accepted)
        return {"accepted": accepted, "duplicates": len(events) - accepted}

    async def items(self, request: ItemsRequest) -> dict:
        shop = self._follower.shop
        if request.ids is None:
            return {"items": await asyncio.to_thread(shop.search, request.search.strip())}
        return {"items": await asyncio.to_thread(shop.describe, request.ids)}

    async def status(self) -> Status:
        return (await self._follower.overview())[0]

    async def metrics(self) -> Response:
        status, counts = await self._follower.overview()
        return Response(exposition(counts, status), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def health(self) -> dict:
        return {"model_version": self._follower.shop.recommender.version}

    async def openapi(self) -> dict:
        return describe_api(needs_token=self._needs_token)

    async def page(self) -> Response:
        nonce = secrets.token_hex(16)
        policy = (
            f"default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; "
            "connect-src 'self'; img-src data:; frame-ancestors 'none'"
        )
        page = files(__package__).joinpath("page.html").read_text("utf-8").replace("NONCE", nonce)
        return Response(page, headers={"Content-Security-Policy": policy}, media_type="text/html")

    async def _score_batch(self, queries: list[Query]) -> list[dict]:
        """On the event loop: a thread would queue for the interpreter after each of PyTorch's many small calls."""
        shop, totals = self._follower.shop, self._follower.counts.totals
        lists = shop.answer(queries)
        totals["recommendations"] += len(lists)
        totals["fallbacks"] += sum(found.fallback for found in lists)
        totals["unknown_items"] += sum(len(found.unknown_items) for found in lists)
        return [
            {
                "items": [{"item_id": item, "score": score} for item, score in found],
                "model_version": shop.recommender.version,
                "unknown_items": found.unknown_items,
                "fallback": found.fallback,
            }
            for found in lists
        ]
