"""What is particular to each vendor's export. Names that mean the same anywhere are in names.py and kinds.py."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nextclick.logs.fields import SCHEMA_KEY, Each, Extract, Field, Split
from nextclick.logs.names import plain


@dataclass(frozen=True)
class Vendor:
    name: str
    marks: str = ""  # an export has all of these fields, spelled plainly
    width: int = 0  # or it has no header and this many columns
    positions: Mapping[str, str] = field(default_factory=dict)  # the names of those columns
    aliases: Mapping[str, str] = field(default_factory=dict)  # a field, spelled plainly -> the usual name for it
    expected: tuple[Field, ...] = ()  # fields that the first records may lack, or that lie inside text
    visitor_halves: tuple[str, ...] = ()  # columns that only together make a visitor's id
    kinds: Mapping[str, str] = field(default_factory=dict)  # as for --event-kinds


def _fields(*names: str) -> tuple[Field, ...]:
    """From dotted names, with [] for a list."""
    paths = (name.replace("[]", ".[]").split(".") for name in names)
    return tuple(
        Field(name.replace("[]", ""), tuple(Each() if step == "[]" else step for step in path))
        for name, path in zip(names, paths, strict=True)
    )


def _adobe(prefix: str) -> Vendor:
    """A product is written category;product;quantity;total, and the events of a hit are numbers."""
    products, events = f"{prefix}product_list", f"{prefix}event_list"
    return Vendor(
        "Adobe Analytics",
        marks=plain(products),
        expected=(
            Field(f"{products}.product_id", (products, Split(","), Extract("^[^;]*;(?P<found>[^;]*)"))),
            Field(f"{products}.line_total", (products, Split(","), Extract("^(?:[^;]*;){3}(?P<found>[^;]*)"))),
            Field(f"{events}.event_type", (events, Extract(r"(?:^|,)(?P<found>1|2|1[1-4])(?:,|$)"))),
        ),
        visitor_halves=("post_visid_high", "post_visid_low"),
        kinds={"1": "purchase", "2": "view", "11": "skip", "12": "cart", "13": "remove", "14": "skip"},
    )


_GA4 = _fields("user_id", "items[].item_id", "items[].item_revenue", "items[].price", "items[].quantity")
_ACTION = "snowplow_ecommerce_action"
_SNOWPLOW = (
    *_fields("user_id", "se_action", "ti_sku", "ti_price", "ti_quantity"),
    Field(
        f"unstruct_event.{_ACTION}.type", ("unstruct_event", "data", Each(SCHEMA_KEY, _ACTION, True), "data", "type")
    ),
    *(
        Field(f"unstruct_event.{event}.sku", ("unstruct_event", "data", Each(SCHEMA_KEY, event, True), "data", "sku"))
        for event in ("add_to_cart", "remove_from_cart")
    ),
    *(
        Field(f"contexts.product.{key}", ("contexts", "data", Each(SCHEMA_KEY, "product"), "data", key))
        for key in ("id", "price", "quantity")
    ),
)
_SNOWPLOW_POSITIONS = {
    "4": "collector_tstamp",
    "5": "dvce_created_tstamp",
    "6": "event",
    "7": "event_id",
    "13": "user_id",
    "16": "domain_userid",
    "17": "domain_sessionidx",
    "18": "network_userid",
    "30": "page_url",
    "36": "page_urlpath",
    "53": "contexts",
    "54": "se_category",
    "55": "se_action",
    "56": "se_label",
    "57": "se_property",
    "58": "se_value",
    "59": "unstruct_event",
    "68": "ti_orderid",
    "69": "ti_sku",
    "72": "ti_price",
    "73": "ti_quantity",
    "78": "useragent",
    "123": "derived_contexts",
    "124": "domain_sessionid",
    "125": "derived_tstamp",
    "127": "event_name",
}
_SEGMENT = _fields("userId", "event", "properties.product_id")

VENDORS = (
    Vendor("GA4", marks="userpseudoid", expected=_GA4),
    Vendor(
        "Universal Analytics",
        marks="fullvisitorid visitstarttime",
        aliases={"visitstarttime": "timestamp", "hitstime": "timeframe"},
        kinds=dict.fromkeys("578", "skip")
        | {"0": "impression", "1": "view", "2": "view", "3": "cart", "4": "remove", "6": "purchase"},
    ),
    Vendor("Snowplow", marks="domainuserid", expected=_SNOWPLOW),
    Vendor("Snowplow", width=131, positions=_SNOWPLOW_POSITIONS, expected=_SNOWPLOW),
    Vendor("Segment or RudderStack", marks="anonymousid", expected=_SEGMENT),
    # Amplitude's event_id counts each device's events. The id of an event is $insert_id or uuid.
    Vendor("Amplitude", marks="amplitudeid", aliases={"eventid": "counter"}, expected=_fields("user_id")),
    Vendor("Amplitude", marks="deviceid eventtype", expected=_fields("user_id")),
    Vendor("Mixpanel", marks="propertiesdistinctid", expected=_fields("properties.$user_id")),
    Vendor("PostHog", marks="distinctid", expected=_fields("properties.$user_id")),
    _adobe("post_"),
    # Shopify's device is the till of a shop.
    Vendor("Shopify", marks="name lineitemsku", aliases={"name": "order_id", "deviceid": "till"}),
    # Magento's item_id numbers the lines. A variant and its parent have a line each, and share only their SKU.
    Vendor("Magento", marks="itemid qtyordered sku", aliases={"itemid": "line", "productid": "entity"}),
    # Algolia's type is one of three, and its view may be that of a list.
    Vendor("Algolia", marks="usertoken objectids", aliases={"eventname": "event_type", "eventtype": "event"}),
    Vendor("trivago", marks="actiontype reference", aliases={"reference": "item_id"}),
)


def vendor_of(names: Sequence[str]) -> Vendor | None:
    spelled = set(map(plain, names))
    width = len(names) if all(name.isdecimal() for name in names) else None
    for vendor in VENDORS:
        if vendor.width == width or (vendor.marks and spelled >= set(vendor.marks.split())):
            return vendor
    return None
