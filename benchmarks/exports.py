"""Preparing made-up GA4 BigQuery exports, as Parquet and as gzipped JSON Lines, in one file and in many.

Ten million events need 3 GB of disk.
"""

import argparse
import gzip
import json
import math
import random
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from runs import command, row

BATCH_EVENTS = 100_000
ITEMS = 50_000
# One batch is written once. Each copy replaces these leading digits of its times and ids, and so comes 28 hours later.
FIRST_PREFIX, PLACEHOLDER = 17_000, "@@@@@"
INTEGERS = {"event_timestamp", "user_first_touch_timestamp", "int_value", "quantity", "event_bundle_sequence_id"}


def parameter(key: str, value: str | int) -> dict:
    """BigQuery writes 64-bit integers as text, and leaves out nulls."""
    is_integer = isinstance(value, int) or value.startswith(PLACEHOLDER)
    return {"key": key, "value": {"int_value" if is_integer else "string_value": str(value)}}


def product(number: int, position: int) -> dict:
    unset = dict.fromkeys(["item_variant", "item_category2", "item_category3", "coupon", "item_list_id"], "(not set)")
    return {
        "item_id": f"SKU{number}",
        "item_name": f"Product {number}",
        "item_brand": f"Brand {number % 200}",
        "item_category": f"Category {number % 40}",
        "price": number % 90 + 9.99,
        "quantity": "1",
        "item_list_index": str(position),
        **unset,
        "item_params": [],
    }


def visit(draw: random.Random) -> Iterator[tuple[str, list[int]]]:
    """Event names with their items. About a quarter of the events are views, carts and purchases."""
    yield "session_start", []
    item = int(ITEMS * draw.random() ** 3)
    for _ in range(1 + int(draw.expovariate(1 / 4))):
        if draw.random() < 0.25:
            yield "view_item_list", [(item + place) % ITEMS for place in range(8)]
        item = (item + draw.randint(1, 20)) % ITEMS
        yield from [("page_view", []), ("view_item", [item]), (draw.choice(["scroll", "user_engagement"]), [])]
        for name in ("add_to_cart", "begin_checkout", "purchase")[: draw.choices(range(4), [85, 9, 3, 3])[0]]:
            yield name, [item]


def records(draw: random.Random) -> Iterator[dict]:
    while True:
        start, visitor = draw.randrange(90_000), f"{draw.randrange(10**9)}.{PLACEHOLDER}00000"
        user = {"user_id": f"C{draw.randrange(10**6)}"} if draw.random() < 0.1 else {}
        microseconds = start * 10**6
        for name, items in visit(draw):
            microseconds += draw.randrange(10**6, 20 * 10**6)
            page = f"https://shop.example/products/{items[0] if items else draw.randrange(ITEMS)}"
            parameters = {
                "page_location": page,
                "page_title": f"Product {page[30:]} | Shop",
                "page_referrer": "https://shop.example/",
                "ga_session_id": f"{PLACEHOLDER}{start:05}",
                "ga_session_number": 1,
                "session_engaged": "1",
                "engagement_time_msec": draw.randrange(20_000),
            }
            yield {
                "event_date": "20240101",
                "event_timestamp": f"{PLACEHOLDER}{microseconds:011}",
                "event_name": name,
                "event_params": [parameter(key, value) for key, value in parameters.items()],
                "event_bundle_sequence_id": str(draw.randrange(10**9)),
                **user,
                "user_pseudo_id": visitor,
                "user_properties": [],
                "user_first_touch_timestamp": f"{PLACEHOLDER}{start:05}000000",
                "device": {"category": "mobile", "operating_system": "iOS", "web_info": {"browser": "Safari"}},
                "geo": {"continent": "Europe", "country": "Germany", "region": "Berlin", "city": "Berlin"},
                "traffic_source": {"name": "(organic)", "medium": "organic", "source": "google"},
                "stream_id": "1234567890",
                "platform": "WEB",
                "items": [product(item, position) for position, item in enumerate(items)],
            }


def typed(kind: pa.DataType, name: str = "") -> pa.DataType:
    """The type that BigQuery's Parquet has."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, typed(field.type, field.name)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(typed(kind.value_type))
    return pa.int64() if name in INTEGERS else kind


def write_exports(folder: Path, batches: int) -> None:
    source = records(random.Random(0))
    lines = (json.dumps(next(source), separators=(",", ":")) + "\n" for _ in range(BATCH_EVENTS))
    template = "".join(lines).encode()
    for name in "json", "parquet":
        (folder / name).mkdir(parents=True, exist_ok=True)
    writer = None
    with (folder / "events.jsonl.gz").open("wb") as whole:
        for number in range(batches):
            text = template.replace(PLACEHOLDER.encode(), b"%d" % (FIRST_PREFIX + number))
            compressed = gzip.compress(text, compresslevel=4)
            whole.write(compressed)
            (folder / "json" / f"events-{number}.jsonl.gz").write_bytes(compressed)
            table = pyarrow.json.read_json(pa.BufferReader(text))
            table = table.cast(pa.schema(typed(pa.struct(table.schema))))
            pq.write_table(table, folder / "parquet" / f"events-{number}.parquet")
            writer = writer or pq.ParquetWriter(folder / "events.parquet", table.schema)
            writer.write_table(table)
    if writer:
        writer.close()


if __name__ == "__main__":
    forms = ["events.parquet", "parquet", "events.jsonl.gz", "json"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the exports, which are kept")
    parser.add_argument("--events", type=int, default=10**7)
    parser.add_argument("--only", choices=forms, action="append")
    arguments = parser.parse_args()
    batches = math.ceil(arguments.events / BATCH_EVENTS)
    events = batches * BATCH_EVENTS
    folder = arguments.folder / str(events)
    if not folder.exists():
        write_exports(folder.with_suffix(".partial"), batches)
        folder.with_suffix(".partial").rename(folder)
    row("Export", "Seconds", "Events a second", "Peak GB")
    for form in arguments.only or forms:
        run = command("prepare", folder / form, "--out", folder / "dataset")
        row(form, f"{run.seconds:.1f}", f"{events / run.seconds:,.0f}", run.gigabytes)
