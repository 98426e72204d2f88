"""A log -> a dataset folder."""

from dataclasses import dataclass
from functools import partial

import ray

from nextclick.datasets.blocks import plain_user_errors, regroup, summaries, transform
from nextclick.datasets.cuts import SHARD_CLICKS, Cuts, find_cuts
from nextclick.datasets.destination import draft_of
from nextclick.datasets.filters import Ledger, filtered
from nextclick.datasets.folder import (
    ITEMS,
    MANIFEST,
    PERIODS,
    USERS,
    Dataset,
    DatasetManifest,
    Period,
    PeriodName,
    Shard,
)
from nextclick.datasets.hashing import fingerprint
from nextclick.datasets.numbering import Numbering, count_ids, sum_counts, without_rare_training_items
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.sessions import LogSessions, open_on_ray, read_sessions
from nextclick.datasets.shards import ShardWriter, Written
from nextclick.datasets.splits import stretches
from nextclick.errors import UserError
from nextclick.logs.cells import as_array
from nextclick.logs.options import LogOptions
from nextclick.logs.sources import Log, Source
from nextclick.logs.tally import Tally
from nextclick.storage.files import parquet_bytes, write_whole
from nextclick.storage.paths import Location


@dataclass(frozen=True)
class _CutLog:
    sessions: LogSessions
    cuts: Cuts


def prepare(
    source: Source,
    out: Location,
    *,
    log: LogOptions,
    split: SplitOptions,
    test: Source | None = None,
    shard_clicks: int = SHARD_CLICKS,
) -> Dataset:
    """Sessionise, split and number a log on the running Ray. Every node must see the log's files and `out`.

    With `test`, that log is the test period, and `source` is cut into train and validation only.
    """
    with plain_user_errors(), draft_of(out) as draft:
        main = open_on_ray(source, log)
        held_out = None if test is None else open_on_ray(test, log)
        if held_out and held_out.has_times != main.has_times:
            raise UserError("Only one of the log and the test log has times. Add --time-column none to use file order.")
        if split.test_days and not main.has_times:
            raise UserError(f"--test-days needs times, and {main.name} has none. Add --time-column.")
        ledger, tallies = Ledger(), list[Tally]()

        def sessions_of(opened: Log, options: SplitOptions) -> LogSessions:
            sessions, tally = read_sessions(opened, group_clicks=shard_clicks * 3 // 2)
            tallies.append(tally)
            ledger.note("bad rows", tally.rejected)
            ledger.note("other event types", tally.other_events)
            return filtered(sessions, options, ledger)

        of_test = split.model_copy(update={"top_items": None, "min_support": 1})  # its own counts say nothing of items
        parts = stretches(sessions_of(main, split), sessions_of(held_out, of_test) if held_out else None, split, ledger)
        logs = [_CutLog(part.sessions, find_cuts(*part, shard_clicks)) for part in parts]

        items, users = _number_ids(logs, split.min_item_clicks, draft)
        written = _write_shards(logs, items, users, draft)
        periods = _periods(written, items, users)
        if not split.unordered and (test is not None or split.validation_share or split.test_share):
            _require_examples(periods, split, test is not None)
        ledger.note("rare items", sum(part.sessions.clicks for part in parts) - sum(shard.clicks for shard in written))
        contents = (number for shard in written for number in (PERIODS.index(shard.period), shard.whole_hash))
        manifest = DatasetManifest(
            files=draft.name,
            fingerprint=fingerprint(test is not None, *contents),
            has_times=main.has_times,
            unordered=bool(split.unordered),
            test_is_separate=test is not None,
            options=log.model_dump(mode="json") | split.model_dump(mode="json"),
            steps=ledger.steps(Tally.sum(tallies).rows),
            periods=periods,
        )
        write_whole(out / MANIFEST, manifest.model_dump_json(indent=2).encode())
    return Dataset.open(out)


def _number_ids(logs: list[_CutLog], min_item_clicks: int, draft: Location) -> tuple[Numbering, Numbering]:
    item_counts, user_counts = sum_counts(
        counts for log in logs for counts in summaries(log.sessions.blocks, partial(count_ids, log.cuts))
    )
    items, users = Numbering.of(without_rare_training_items(item_counts, min_item_clicks)), Numbering.of(user_counts)
    if not items.sizes["train"]:
        raise UserError(f"No item has --min-item-clicks {min_item_clicks} clicks in the training period. Lower it.")
    write_whole(draft / ITEMS, parquet_bytes(items.table.rename_columns({"id": "item_id"})))
    write_whole(draft / USERS, parquet_bytes(users.table.select(["id"]).rename_columns(["user_id"])))
    return items, users


def _write_shards(logs: list[_CutLog], items: Numbering, users: Numbering, draft: Location) -> list[Written]:
    ids = ray.put((as_array(items.table["id"]), as_array(users.table["id"])))
    written: list[Written] = []
    for log in logs:
        shards = regroup(log.sessions.blocks, log.cuts.shard_of, len(log.cuts.periods))
        log.sessions.blocks.clear()  # frees them in the object store
        reports = ray.get(transform(shards, ShardWriter(draft, log.cuts, ids, items.sizes["train"]).write))
        written += sorted((Written(**row) for rows in reports for row in rows.to_pylist()), key=lambda s: s.number)
    return written


def _periods(written: list[Written], items: Numbering, users: Numbering) -> dict[PeriodName, Period]:
    periods, sessions_before = {}, 0
    for name in PERIODS:
        own = [shard for shard in written if shard.period == name]
        shards = []
        for shard in own:
            shards.append(
                Shard(file=shard.file, first_session=sessions_before, sessions=shard.sessions, clicks=shard.clicks)
            )
            sessions_before += shard.sessions
        content = fingerprint(sum(shard.items_hash for shard in own))
        periods[name] = Period(shards=shards, items=items.sizes[name], users=users.sizes[name], fingerprint=content)
    return periods


def _require_examples(periods: dict[PeriodName, Period], split: SplitOptions, test_is_separate: bool) -> None:
    if not periods["train"].examples:
        filtered = f" once --min-item-clicks {split.min_item_clicks} is applied" * (split.min_item_clicks > 1)
        raise UserError(f"The training period has no session of two or more clicks{filtered}.")
    if test_is_separate and not periods["test"].examples:
        raise UserError("The test log has no session of two or more clicks.")
