"""Anyone can post an id to a live server, so `nextclick export`'s file alone does not vouch for one."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from nextclick.datasets.cleaning.limits import NEW_ITEM_SESSIONS
from nextclick.datasets.executor import Blocks, Executor
from nextclick.logs.cells import as_array
from nextclick.logs.sessionise import owners
from nextclick_models.pairs import unpack_pairs
from nextclick_models.sessions import Bools

Listed = Callable[[pa.Array], pa.Array]  # the catalogue's ids, given some of the log's to find its id column by


def unconfirmed_ids(executor: Executor, events: Blocks, piece_is_export: Bools, listed: Listed | None) -> pa.Array:
    """Those that only exports have, in too few sessions, and that no catalogue lists."""
    known, exported = zip(*executor.summaries(events, partial(_ids, piece_is_export)), strict=True)
    known_ids = pc.unique(pa.chunked_array(known, pa.string()))
    sessions = pa.concat_tables(exported).group_by("item").aggregate([("owner", "count_distinct")])
    rare = _without(as_array(sessions.filter(pc.field("owner_count_distinct") < NEW_ITEM_SESSIONS)["item"]), known_ids)
    return _without(rare, listed(known_ids)) if listed and len(rare) else rare


def _ids(piece_is_export: Bools, events: pa.Table) -> tuple[pa.Array, pa.Table]:
    """The items of the shop's own rows, and each exported item with a few of its sessions."""
    is_exported = piece_is_export[unpack_pairs(events["order"].to_numpy())[0]]
    exported = events.filter(is_exported)
    pairs = pa.table({"item": exported["item"], "owner": owners(exported)})
    few = pairs.to_pandas().drop_duplicates().groupby("item").head(NEW_ITEM_SESSIONS)
    return pc.unique(events["item"].filter(~is_exported)), pairs.take(few.index.to_numpy())


def _without(ids: pa.Array, others: pa.Array) -> pa.Array:
    return ids.filter(pc.invert(pc.is_in(ids, others)))
