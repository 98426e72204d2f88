"""One made-up shop's traffic, and that traffic as each vendor exports it."""

import csv
import gzip
import json
import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

START = 1_710_460_800  # 15 March 2024
KINDS = ["view", "cart", "purchase", "remove", "impression", "checkout", "page"]


@dataclass(frozen=True)
class Event:
    kind: str
    items: tuple[int, ...]
    time: int
    visitor: str
    session: int  # when it began, so that two visitors may share it
    user: str | None
    number: int = 0
    is_noise: bool = False

    @property
    def iso(self):
        return datetime.fromtimestamp(self.time, UTC).isoformat().replace("+00:00", ".000Z")

    @property
    def sql(self):
        return self.iso.replace("T", " ").removesuffix("Z")

    @property
    def visit(self):
        return f"{self.visitor}-{self.session}"

    def name(self, names):
        return names.split(",")[KINDS.index(self.kind)]

    def products(self, id_key, price_key="price", quantity_key="quantity"):
        return [{id_key: str(item), price_key: price(item), quantity_key: quantity(item)} for item in self.items]


def price(item):
    return item % 50 + 0.95


def quantity(item):
    return 1 + item % 3


def traffic(seed):
    """Guests and customers, with lists, checkouts, reloads and events sent twice; a crawler; a price monitor."""
    draw = random.Random(seed)
    events = []
    for person in range(120):
        user = f"c{person}" if person % 4 == 0 else None
        for day in range(draw.randint(1, 2)):
            began = START + day * 86_400 + person // 2 * 600
            events += _visit(draw, Event("page", (), began + person % 2, f"{person}.77", began, user))
    events += [Event("view", (100 + n,), START + n, "1.1", START, None, is_noise=True) for n in range(300)]
    for hour in range(40):
        began = START + hour * 3600 + 7
        events += [Event("view", (100 + n,), began + 2 * n, "2.2", began, None, is_noise=True) for n in range(5)]
    events = [replace(event, number=number) for number, event in enumerate(events)]
    events += [replace(event, is_noise=True) for event in draw.sample(events, 30)]
    return sorted(events, key=lambda event: event.time)


def _visit(draw, event):
    events, cart = [event], []

    def add(kind, items, pause=None, is_noise=False):
        time = events[-1].time + (pause or draw.randint(20, 200))
        events.append(replace(event, kind=kind, items=tuple(items), time=time, is_noise=is_noise))

    for item in draw.sample(range(100, 160), draw.randint(2, 6)):
        if draw.random() < 0.3:
            add("impression", draw.sample(range(100, 160), 4))
        add("view", [item])
        if draw.random() < 0.2:
            add("view", [item], pause=2, is_noise=True)
        if draw.random() < 0.4:
            add("cart", [item])
            cart.append(item)
    if len(cart) > 2:
        add("remove", [cart.pop()])
    if cart and draw.random() < 0.6:
        add("checkout", cart)
        add("purchase", cart)
    return events


def write_csv(path, rows, **dialect):
    names = list(dict.fromkeys(name for row in rows for name in row))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, names, **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_lines(path, records):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def write_parquet(path, records, **options):
    pq.write_table(pa.Table.from_struct_array(pa.array(records)), path, **options)
    return path


def without_nulls(record):
    return {key: value for key, value in record.items() if value is not None}


def clean_log(events, folder):
    rows = [
        {
            "session_id": event.visit,
            "user_id": event.user,
            "item_id": item,
            "timestamp": event.time,
            "event_type": event.kind,
            "value": round(price(item) * quantity(item), 2) if event.kind == "purchase" else None,
        }
        for event in events
        if not event.is_noise and event.kind in ("view", "cart", "purchase")
        for item in event.items
    ]
    return write_csv(folder / "clean.csv", rows)


GA4 = "view_item,add_to_cart,purchase,remove_from_cart,view_item_list,begin_checkout,page_view"
SEGMENT = "Product Viewed,Product Added,Order Completed,Product Removed,Product List Viewed,Checkout Started,Home"
SNOWPLOW = "product_view,add_to_cart,transaction,remove_from_cart,list_view,checkout_step,page_view"


def ga4_records(events, integer):
    return [
        {
            "event_date": event.iso[:10].replace("-", ""),
            "event_timestamp": integer(event.time * 10**6),
            "event_name": event.name(GA4),
            "event_params": [
                {"key": "page_location", "value": {"string_value": "https://shop.example/"}},
                {"key": "ga_session_number", "value": {"int_value": integer(1)}},
                {"key": "ga_session_id", "value": {"int_value": integer(event.session)}},
            ],
            **without_nulls({"user_id": event.user}),
            "user_pseudo_id": event.visitor,
            "user_first_touch_timestamp": integer(START * 10**6),
            "ecommerce": {"purchase_revenue": 999.0},
            "items": [line | {"quantity": integer(line["quantity"])} for line in event.products("item_id")],
        }
        for event in events
    ]


def ga4_json(events, folder):
    return write_lines(folder / "events.jsonl.gz", ga4_records(events, str))


def ga4_shards(events, folder):
    """Sorted by name, so that the first shard has no item, and cut where the name changes."""
    (folder / "shards").mkdir()
    for number, kind in enumerate(reversed(KINDS)):
        write_lines(folder / "shards" / f"{number:012}", ga4_records([e for e in events if e.kind == kind], str))
    return folder / "shards"


def ga4_parquet(events, folder):
    return write_parquet(folder / "events.parquet", ga4_records(events, int), row_group_size=200)


def ga4_csv(events, folder):
    rows = [
        {key: value for key, value in record.items() if not isinstance(value, dict | list)}
        | {"ga_session_id": event.session}
        | line
        for event, record in zip(events, ga4_records(events, int), strict=True)
        for line in record["items"] or [{"item_id": "(not set)"}]
    ]
    return write_csv(folder / "events.csv", rows)


def properties_of(event):
    lines = [line | {"sku": f"S-{line['product_id']}"} for line in event.products("product_id")]
    if event.kind in ("view", "cart", "remove"):
        return lines[0]
    return {"products": lines, "revenue": 999} if lines else {"path": "/"}


def segment(events, folder):
    records = [
        {
            "messageId": f"m{event.number}",
            "anonymousId": event.visitor,
            "userId": event.user,
            "receivedAt": "2024-04-01T00:00:00.000Z",
            "timestamp": event.iso,
            "context": {"userAgent": "Mozilla/5.0 (Linux; CUBOT X30)"},
            "properties": properties_of(event),
        }
        | ({"type": "page"} if event.kind == "page" else {"type": "track", "event": event.name(SEGMENT)})
        for event in events
    ]
    return write_lines(folder / "segment.jsonl", records)


def amplitude_records(events):
    return [
        {
            "$insert_id": f"i{event.number}",
            "amplitude_id": int(event.visitor.replace(".", "")),
            "device_id": event.visitor,
            "user_id": event.user,
            "session_id": event.session * 1000 if event.session % 1200 else -1,
            "event_id": event.time - event.session,
            "server_upload_time": "2024-04-01 00:00:00.000000",
            "event_time": event.sql,
            "event_type": event.name(SEGMENT),
            "event_properties": properties_of(event),
        }
        for event in events
    ]


def amplitude(events, folder):
    return write_lines(folder / "amplitude.json.gz", amplitude_records(events))


def amplitude_csv(events, folder):
    rows = [row | {"event_properties": json.dumps(row["event_properties"])} for row in amplitude_records(events)]
    return write_csv(folder / "amplitude.csv", rows)


def mixpanel(events, folder):
    records = [
        {
            "event": event.name(SEGMENT),
            "properties": without_nulls({"$user_id": event.user, "$device_id": event.visitor})
            | {"distinct_id": event.user or event.visitor, "time": event.time, "$insert_id": f"i{event.number}"}
            | properties_of(event),
        }
        for event in events
    ]
    (folder / "mixpanel.json").write_text(json.dumps(records))
    return folder / "mixpanel.json"


def described(name, data):
    return {"schema": f"iglu:com.example/{name}/jsonschema/1-0-0", "data": data}


def snowplow_row(event):
    is_page = event.kind == "page"
    return {
        "collector_tstamp": "2024-04-01 00:00:00.000",
        "event": "page_view" if is_page else "unstruct",
        "event_id": f"e{event.number}",
        "user_id": event.user,
        "domain_userid": event.visitor,
        "domain_sessionid": event.visit,
        "derived_tstamp": event.sql,
        "event_name": "page_view" if is_page else "snowplow_ecommerce_action",
    }


def snowplow_tsv(events, folder):
    lines = []
    for event in events:
        cells = dict(zip((3, 5, 6, 12, 15, 123, 124, 126), snowplow_row(event).values(), strict=True))
        entities = [described("web_page", {"id": "p"}), *(described("product", p) for p in event.products("id"))]
        cells[52] = json.dumps(described("contexts", entities))
        if event.kind != "page":
            action = described("snowplow_ecommerce_action", {"type": event.name(SNOWPLOW)})
            cells[58] = json.dumps(described("unstruct_event", action))
        lines.append("\t".join(cells.get(place) or "" for place in range(131)) + "\n")
    (folder / "part-0").write_text("".join(lines))
    return folder / "part-0"


def snowplow_parquet(events, folder):
    action = "unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1"
    records = [
        snowplow_row(event)
        | {action: None if event.kind == "page" else {"type": event.name(SNOWPLOW)}}
        | {"contexts_com_snowplowanalytics_snowplow_web_page_1": [{"id": "p"}]}
        | {"contexts_com_snowplowanalytics_snowplow_ecommerce_product_1": event.products("id")}
        for event in events
    ]
    return write_parquet(folder / "snowplow.parquet", records)


def adobe(events, folder):
    rows = [
        {
            "hit_time_gmt": event.time,
            "post_visid_high": event.visitor.split(".")[0],
            "post_visid_low": event.visitor.split(".")[1],
            "visit_num": (event.session - START) // 3600,
            "user_id": event.user,
            "post_event_list": event.name("2,12,1,13,11,11,") + ",200",
            "post_product_list": ",".join(f"Gear;{i};{quantity(i)};{price(i) * quantity(i):.2f}" for i in event.items),
        }
        for event in events
    ]
    return write_csv(folder / "hit_data.tsv", rows, delimiter="\t")


def matomo(events, folder):
    visits = {}
    for event in events:
        visit = {"idVisit": event.visit, "visitorId": event.visitor, "userId": event.user, "actionDetails": []}
        action = {"type": event.name("action,cart,ecommerceOrder,remove,impression,ecommerceAbandonedCart,action")}
        if event.kind == "view":
            action["productViewSku"] = str(event.items[0])
        elif event.items:
            action["itemDetails"] = event.products("itemSKU")
        visits.setdefault(event.visit, visit)["actionDetails"].append(action | {"timestamp": event.time})
    (folder / "visits.json").write_text(json.dumps(list(visits.values()), indent=1))
    return folder / "visits.json"


def warehouse(events, folder):
    """A database's own table: decimals for ids, and 0 for a guest."""
    records = [
        {
            "cookie_id": event.visitor,
            "customer_id": event.user or "0",
            "product_id": Decimal(item).quantize(Decimal("1e-9")),
            "created_at": datetime.fromtimestamp(event.time, UTC),
            "what": event.name("PV,Add to basket,BUY,Remove from basket,Shown,Checkout,"),
            "unit_price": Decimal(str(price(item))),
            "qty": quantity(item),
        }
        for event in events
        for item in event.items
    ]
    return write_parquet(folder / "table.parquet", records)


def personalize(events, folder):
    """It has no visitors, so it is written for a shop where everyone signs in."""
    rows = [
        {"USER_ID": event.user, "ITEM_ID": item, "TIMESTAMP": event.time, "EVENT_TYPE": event.kind.title()}
        | {"EVENT_VALUE": round(price(item) * quantity(item), 2), "IMPRESSION": "100|101|102"}
        for event in events
        for item in event.items
    ]
    return write_csv(folder / "interactions.csv", rows)
