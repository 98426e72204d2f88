"""A log -> blocks of whole sessions, on Ray."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import ray
import ray.data

from nextclick.datasets.blocks import Blocks, blocks_of, regroup, summaries, transform
from nextclick.datasets.edits import lengths_of
from nextclick.datasets.hashing import hash_text
from nextclick.logs.cells import as_mask
from nextclick.logs.events import Part
from nextclick.logs.formats.tables import InMemory
from nextclick.logs.options import LogOptions
from nextclick.logs.sessionise import owners, sessionise
from nextclick.logs.sources import Log, Source, files_of, log_of, open_log
from nextclick.logs.tally import Tally
from nextclick.runtime.mail import Mailbox
from nextclick.runtime.visibility import require_visible
from nextclick_models.sessions import Ints, offsets_of

logger = logging.getLogger(__name__)

_PART_BITS = 40  # until every part is counted, a click's order is its part's number, then its place in that part


@dataclass(frozen=True)
class LogSessions:
    name: str
    blocks: Blocks
    clicks: int

    def edited(self, edit: Callable[[pa.Table], pa.Table]) -> "LogSessions":
        blocks = transform(ray.data.from_arrow_refs(self.blocks), edit)
        return LogSessions(self.name, blocks, sum(summaries(blocks, _count_clicks)))


def open_on_ray(source: Source, options: LogOptions) -> Log:
    if isinstance(source, ray.data.Dataset):
        ordered = ray.data.Dataset.copy(source, _deep_copy=True)
        ordered.context.execution_options.preserve_order = True
        readers = [
            InMemory(f"Block {number} of the Ray Dataset", partial(ray.get, block), options)
            for number, block in enumerate(blocks_of(ordered), 1)
        ]
        return log_of("The Ray Dataset", readers, options)
    require_visible(files_of(source))
    log = open_log(source, options)
    return replace(log, parts=[_in_object_store(part) for part in log.parts])


def read_sessions(log: Log, group_clicks: int) -> tuple[LogSessions, Tally]:
    """Workers post each part's tally, since a dataset carries only rows."""
    numbers, mail = ray.data.range(len(log.parts), override_num_blocks=len(log.parts)), Mailbox()
    events = transform(numbers, partial(_read_parts, log.parts, mail))
    posted = dict(text.split(" ", 1) for text in mail.take())  # a task that was retried posts twice
    tallies = [Tally.model_validate_json(posted[str(number)]) for number in range(len(log.parts))]
    tally = Tally.sum(tallies)
    tally.check(log.name, log.options)
    if tally.rejected:
        logger.warning(tally.rejections())

    groups = math.ceil(tally.clicks / group_clicks)
    grouped = regroup(events, partial(_group_of_owner, groups), groups)
    del events
    clicks_before = offsets_of(np.array([part.clicks for part in tallies]))
    blocks = transform(grouped, partial(_sessionise, clicks_before, log.options))
    return LogSessions(log.name, blocks, tally.clicks), tally


def _count_clicks(sessions: pa.Table) -> int:
    return int(lengths_of(sessions).sum())


def _in_object_store(part: Part) -> Part:
    if not isinstance(part.reader, InMemory):
        return part
    return replace(part, reader=replace(part.reader, fetch=partial(ray.get, ray.put(part.reader.fetch()))))


def _read_parts(parts: list[Part], mail: Mailbox, numbers: pa.Table) -> Iterator[pa.Table]:
    for number in numbers["id"].to_pylist():
        total = Tally()
        for events, tally in parts[number].events():
            if len(events):
                order = (number << _PART_BITS) + total.clicks + np.arange(len(events))
                yield events.append_column("order", pa.array(order))
            total = Tally.sum([total, tally])
        mail.post(f"{number} {total.model_dump_json()}")


def _group_of_owner(groups: int, events: pa.Table) -> Ints:
    owner = owners(events)
    anywhere = events["order"].to_numpy().astype(np.uint64)
    return (np.where(as_mask(owner.is_null()), anywhere, hash_text(owner)) % groups).astype(np.int64)


def _sessionise(clicks_before: Ints, options: LogOptions, events: pa.Table) -> pa.Table:
    part, place = np.divmod(events["order"].to_numpy(), 1 << _PART_BITS)
    events = events.drop_columns("order").append_column("order", pa.array(clicks_before[part] + place))
    return sessionise(events, options.session_gap)
