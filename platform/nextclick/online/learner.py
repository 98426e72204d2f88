"""Consuming the event log, one committed update at a time."""

import time
from dataclasses import replace
from operator import attrgetter
from uuid import uuid4

import numpy as np
import pyarrow as pa
from safetensors.torch import save

from nextclick.online.arrivals import Arrivals, reciprocals
from nextclick.online.events import Event, EventLog, log_path
from nextclick.online.options import OnlineOptions
from nextclick.online.pruning import prune_folder
from nextclick.online.update import MOMENTS, State, update
from nextclick.recommender.card import ModelCard
from nextclick.recommender.folder import commit_version, version_files
from nextclick.recommender.versions import ONLINE, Current, Learning, LiveAccuracy, locked, read_current, write_current
from nextclick.storage.files import write_whole
from nextclick.storage.paths import Location
from nextclick.training.reservoir import RESERVOIR
from nextclick_models.clicks import Clicks
from nextclick_models.sessions import Ints, Sessions, offsets_of

_MOST_EVENTS = 200_000  # in one update
_CONTEXT_CLICKS = 50
_ACCURACY_EXAMPLES = 5000


class Learner:
    """It keeps nothing but a cache: each step starts from current.json and ends by replacing it."""

    def __init__(self, folder: Location, options: OnlineOptions) -> None:
        self.folder, self.options = folder, options
        self.log = EventLog(log_path(folder, options.event_log))
        self._cached: tuple[Current, State] | None = None

    def is_due(self) -> bool:
        position = read_current(self.folder).learning.within(self.log.identity).position
        waiting = self.log.last_position() - position
        return waiting > 0 and (
            waiting >= self.options.update_events
            or time.time() - self.log.after(position, 1)[0].received >= self.options.update_seconds
        )

    def state(self, current: Current) -> State:
        if not self._cached or self._cached[0] != current:
            self._cached, name = None, current.learning.reservoir
            self._cached = (
                current,
                State.open(self.folder, current.version, self.folder / ONLINE / name if name else None),
            )
        return self._cached[1]

    def step(self) -> None:
        current = read_current(self.folder)
        before, learning = self.state(current), current.learning.within(self.log.identity)
        if not (events := self.log.after(learning.position, _MOST_EVENTS)):
            return
        arrivals = self._arrivals(events, learning.position, before.recommender.card)
        accuracy = _with_ranks(learning.accuracy, arrivals.ranks(before.recommender, _ACCURACY_EXAMPLES))
        position = learning.position + len(events)
        after, rejection = update(before, arrivals, self.options.strategy, self.options, position)
        learning = Learning(
            log=learning.log,
            position=position,
            reservoir=f"reservoir-{uuid4().hex}.parquet",
            updates=learning.updates + 1,
            rejected_updates=learning.rejected_updates + bool(rejection),
            last_rejection=rejection or learning.last_rejection,
            accuracy=accuracy,
        )
        with locked(self.folder):
            if read_current(self.folder) != current:
                return  # a rollback or a training run came first, so the next step starts from that
            self._commit(current, learning, after, after.recommender is not before.recommender)
            self._cached = read_current(self.folder), after
            prune_folder(self.folder, self.options.keep_versions)
        self.log.prune(position, self.options.keep_events, time.time() - self.options.keep_days * 86_400)

    def _commit(self, current: Current, learning: Learning, state: State, has_changed: bool) -> None:
        shop, reservoir = state.recommender, state.reservoir.to_bytes()
        (self.folder / ONLINE).mkdir(exist_ok=True)
        write_whole(self.folder / ONLINE / str(learning.reservoir), reservoir)
        try:
            if has_changed:
                files = version_files(shop.model, *(pa.array(own.ids, pa.string()) for own in (shop.items, shop.users)))
                files |= {RESERVOIR: reservoir, MOMENTS: save(state.moments)}
                card = shop.card.model_copy(update={"events": learning.position})
                commit_version(self.folder, card, files, current, learning)
            else:
                write_current(self.folder, current.model_copy(update={"learning": learning}))
        except OSError:
            prune_folder(self.folder, self.options.keep_versions)  # or retries on a full disk would pile up reservoirs
            raise

    def _arrivals(self, events: list[Event], position: int, card: ModelCard) -> Arrivals:
        """Timestamps order a session's clicks. Recency follows the server's clock, which no client can set."""
        by_session: dict[str, list[Event]] = {}
        for event in events:
            by_session.setdefault(event.session_id, []).append(event)
        clicks: list[Event] = []
        earlier, lengths, users, clock, sessions_so_far = [], [], [], [], card.clock
        for own in sorted(by_session.values(), key=lambda own: own[-1].received):
            context = self.log.of_session(own[0].session_id, position, _CONTEXT_CLICKS)
            ordered, known = sorted(context + own, key=attrgetter("time")), set(map(id, context))
            clicks += ordered
            earlier += [id(event) in known for event in ordered]
            lengths.append(len(ordered))
            users.append(next((event.user_id for event in ordered if event.user_id), None))
            sessions_so_far += not context
            clock.append(own[-1].received if card.has_times else sessions_so_far)
        items = pa.array([click.item_id for click in clicks]).dictionary_encode()
        owners = pa.array(users, pa.string()).dictionary_encode()
        numbers = [ids.indices.fill_null(-1).to_numpy().astype(np.int64) for ids in (items, owners)]
        sessions = Sessions(
            Clicks({"item": numbers[0]}), offsets_of(np.array(lengths)), numbers[1], np.array(clock, float)
        )
        return Arrivals(replace(sessions, earlier=np.array(earlier)), items.dictionary, owners.dictionary)


def _with_ranks(accuracy: LiveAccuracy | None, ranks: Ints) -> LiveAccuracy | None:
    """A running mean, in which new examples push out the weight of old ones."""
    if not len(ranks):
        return accuracy
    old = accuracy or LiveAccuracy(examples=0, hit_rate=0, reciprocal_rank=0)
    kept = min(old.examples, max(0, _ACCURACY_EXAMPLES - len(ranks)))
    examples = kept + len(ranks)
    return LiveAccuracy(
        examples=examples,
        hit_rate=(kept * old.hit_rate + (ranks > 0).sum()) / examples,
        reciprocal_rank=(kept * old.reciprocal_rank + reciprocals(ranks).sum()) / examples,
    )
