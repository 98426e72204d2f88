"""Columns are chosen by their names and by what they hold, for each file."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from logs.log_files import items_of, read, write
from nextclick.errors import UserError
from nextclick.logs.opening import EXPORT_MARK
from nextclick.logs.options import LogOptions
from nextclick.logs.sources import open_log

AB_CD = [["a", "b"], ["c", "d"]]


def columns_of(source, **options):
    return open_log(source, LogOptions(**options)).parts[0].columns


@pytest.mark.parametrize(
    "text",
    [
        "user_id,anonymous_id,item,ts\n,x,a,1\n,x,b,2\n,y,c,3\n9,y,d,4\n",
        "user_id,customer_id,item,ts\n,x,a,1\n,x,b,2\n,y,c,3\n9,y,d,4\n",
        "user_id,device_id,session_id,item,ts\nguest,x,-1,a,1\nguest,x,-1,b,2\nguest,y,-1,c,3\nguest,y,-1,d,4\n",
        "visitor_id,session_id,item,ts\nx,1,a,1\nx,1,b,2\ny,1,c,3\ny,1,d,4\n",
        "session_id,visit_id,item\n,1,a\n,1,b\n,2,c\n,2,d\n",
        "shop_session_id_hash,shopProductId,server_timestamp_epoch_ms\n1,b,2\n1,a,1\n2,c,3\n2,d,4\n",
        "session,previous_item_id,clicked_item_id\n1,x,a\n1,a,b\n2,x,c\n2,c,d\n",
        "Order No,SKU,Customer ID\n1,a,\n1,b,\n2,c,7\n2,d,7\n",
        "Name,Created at,Lineitem sku\n#1,2024-03-01 10:00 +0100,a\n#1,2024-03-01 10:00 +0100,b\n"
        "#2,2024-03-02 10:00 +0100,c\n#2,2024-03-02 10:00 +0100,d\n",
        "user,item,clicked\n1,a,True\n1,x,False\n1,b,True\n2,c,True\n2,d,True\n",
        "session,item,timestamp,time\n1,b,,2\n1,a,,1\n2,c,,3\n2,d,,4\n",
        "session_id,action_type,reference\n1,search for destination,Rome\n1,interaction item image,a\n"
        "1,clickout item,b\n2,filter selection,Spa\n2,search for item,c\n2,clickout item,d\n",
        "session,items\n1,\"['a', 'b']\"\n2,\"['c', 'd']\"\n",
        'session,item\n1,"[""a"",""b""]"\n2,"[""c"",""d""]"\n',
        'session,products\n1,"{a,b}"\n2,"{c,d}"\n',
        "session,skus\n1,a|b\n2,c|d\n",
        "user,item_ids\n1,a b\n1,c d\n",
        'user,items,timestamps\n1,"[b, a]","[2, 1]"\n1,"[c, d]","[3, 4]"\n',
        "previous_items,next_item\n['a'],b\n['c'],d\n",
        "session,item_id_list,item\n1,,a\n1,a,b\n2,,c\n2,c,d\n",
        'session,properties\n1,"{""sku"": ""a""}"\n1,"{""sku"": ""b""}"\n2,"{""sku"": ""c""}"\n2,"{""sku"": ""d""}"\n',
    ],
    ids=lambda text: text.partition("\n")[0],
)
def test_tables_that_mean_the_same(text, tmp_path):
    assert items_of(write(tmp_path, text)) == AB_CD


@pytest.mark.parametrize("items", [["red shoe", "shoe lace", "red hat"], ["1|s", "1|m", "2|s"], ["{A-1}", "{B-2}"]])
def test_an_id_with_a_separator_is_no_list(items):
    assert items_of(pd.DataFrame({"session": 1, "item": items})) == [items]


def test_parts_that_occur_in_any_place_are_a_list():
    assert items_of(pd.DataFrame({"session": [1, 2, 3], "item": ["a|b", "b", "b|a|c"]}))[2] == ["b", "a", "c"]


def test_a_rows_own_id_and_a_kind_of_device_are_passed_over():
    rows = range(400)
    frame = pd.DataFrame({"item_id": rows, "sku": [row % 7 for row in rows], "session": [row // 2 for row in rows]})
    frame = frame.assign(device_id=frame.session % 3, event_id=frame.item_id % 2)
    assert columns_of(frame) == {"session": "session", "item": "sku"}


def test_guests_with_an_unknown_column_are_a_question(tmp_path):
    path = write(tmp_path, "user_id,keks,item\n,x,a\n,x,b\n,y,c\n9,y,d\n")
    with pytest.raises(UserError, match=r"75% of the first rows have no user_id.*--visitor-column keks"):
        read(path)
    assert items_of(path, visitor_column="keks") == AB_CD
    assert len(items_of(path, visitor_column="none")) == 4


def test_unnamed_times_of_the_nineties_are_a_question(tmp_path):
    with pytest.raises(UserError, match="--time-column 3"):
        read(write(tmp_path, "1\t2\t881250300\n1\t3\t881250100\n"), user_column=1, item_column=2)


def test_decimals_are_ids_without_their_zeros(tmp_path):
    items = pa.array(map(Decimal, ["100", "0", "2.50"]), pa.decimal128(38, 9))
    pq.write_table(pa.table({"session": [1, 1, 1], "item": items}), tmp_path / "log.parquet")
    assert items_of(tmp_path / "log.parquet") == [["100", "0", "2.5"]]


def test_ids_that_a_spreadsheet_has_rounded_are_refused(tmp_path):
    with pytest.raises(UserError, match="lost digits"):
        read(write(tmp_path, "session,item\n1,2.10381E+18\n1,2.05301E+18\n"))


def test_a_parquet_map_is_looked_up(tmp_path):
    fields = pa.array([[("page", "x"), ("sku", item)] for item in "ab"], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table({"session": [1, 1], "properties": fields}), tmp_path / "log.parquet")
    assert items_of(tmp_path / "log.parquet") == [["a", "b"]]


def test_pieces_of_a_parquet_file_keep_their_row_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("nextclick.logs.formats.tables.PIECE_ROWS", 2)
    pq.write_table(pa.table({"session": [1] * 5, "item": [*"abcd", None]}), tmp_path / "log.parquet", row_group_size=1)
    (part,) = open_log(tmp_path / "log.parquet", LogOptions()).parts
    batches = [batch for piece in part.pieces() for batch in piece.events()]
    assert [table["item"].to_pylist() for table, _ in batches] == [*AB_CD, []]
    assert batches[-1][1].first_rejected[0].endswith("line 5: no item")


def test_an_order_after_the_first_records_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr("nextclick.logs.opening.SAMPLE_ROWS", 1)
    view = {"user": 1, "event": "Product Viewed", "properties": {"sku": "a"}}
    order = {"user": 1, "event": "Order Completed", "properties": {"products": [{"sku": "b", "price": 2.5}]}}
    sessions, _ = read(write(tmp_path, f"{json.dumps(view)}\n{json.dumps(order)}\n", "log.jsonl"))
    assert (sessions["items"].to_pylist(), sessions["values"][0][1].as_py()) == ([["a", "b"]], 2.5)
    assert items_of(write(tmp_path, f"{json.dumps(order)}\n{json.dumps(view)}\n", "log.jsonl")) == [["b", "a"]]


@pytest.fixture
def export(tmp_path):
    times = [datetime(2024, 3, 2, 10, minute, tzinfo=UTC) for minute in (0, 1)]
    ids = {"session_id": ["s", "s"], "item_id": ["c", "d"], "event_id": ["1", "2"], "user_id": [None, "u"]}
    table = pa.table(ids | {"timestamp": times, "event_type": ["view", "purchase"], "value": [None, 3.0]})
    pq.write_table(table.replace_schema_metadata({EXPORT_MARK: "events"}), tmp_path / "live.parquet")
    return tmp_path / "live.parquet"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("visitor,sku,time\n1,a,1\n1,b,2\n", {}),
        ("visitor,sku,time\n1,a,1\n1,b,9000\n", {"session_gap": "3h"}),
        ("session,item\n1,a\n1,b\n", {}),
        ("wer,ware,wann\n1,a,1\n1,b,2\n", {"user_column": "wer", "item_column": "ware", "time_column": "wann"}),
        ("1,1,a\n1,2,b\n", {"session_column": 1, "time_column": 2, "item_column": 3}),
        ("user,item,ts,type\n1,a,1,clicks\n1,x,2,carts\n1,b,3,orders\n", {"events": "clicks,orders"}),
    ],
    ids=str,
)
def test_the_shops_log_and_an_export_are_read_together(text, options, export, tmp_path):
    assert items_of([write(tmp_path, text), export], **options) == AB_CD


def test_a_column_option_holds_for_the_files_that_have_it(export, tmp_path):
    files = [write(tmp_path, "session,ware\n1,a\n1,b\n", "1.csv"), write(tmp_path, "user,item\n1,c\n1,d\n", "2.csv")]
    assert items_of(files, item_column="ware") == AB_CD
    for sources in files[1:], [files[1], files[1].with_name("1.csv")], [files[1], export]:
        with pytest.raises(UserError, match="--user-column who matches no column"):
            read(sources, user_column="who")


def test_product_events_whose_items_are_elsewhere_are_a_question(tmp_path):
    path = write(tmp_path, "domain_userid,se_action,se_label,ti_sku\n" + "1,view,a,\n" * 5 + "1,purchase,,a\n")
    with pytest.raises(UserError, match="5 of the first 5 events such as view have no ti_sku"):
        read(path)
    assert items_of(path, item_column="se_label") == [["a"] * 5]
    assert items_of(path, item_column="ti_sku") == [["a"]]


def test_the_id_of_an_order_line_is_no_item(tmp_path):
    order = {"order_number": 1, "line_items": [{"id": 1, "sku": "a"}, {"id": 2, "sku": "b"}]}
    assert items_of(write(tmp_path, json.dumps({"orders": [order]}), "orders.json")) == [["a", "b"]]


def test_universal_analytics(tmp_path):
    hits = [
        {"time": "500", "eCommerceAction": {"action_type": "3"}, "product": [{"productSKU": "b"}]},
        {"time": "0", "eCommerceAction": {"action_type": "2"}, "product": [{"productSKU": "a"}]},
    ]
    hits[1]["product"].append({"productSKU": "x", "isImpression": True})
    visit = {"fullVisitorId": "1", "visitId": "2", "visitStartTime": "1500000000", "hits": hits}
    (session,) = read(write(tmp_path, f"{json.dumps(visit)}\n", "log.json"))[0].to_pylist()
    assert (session["items"], session["kinds"]) == (["a", "b"], [0, 1])
    assert session["times"] == [1_500_000_000 * 10**9, 1_500_000_000_500 * 10**6]


def json_log(folder, *events):
    records = ({"clientId": "v", "timestamp": time} | event for time, event in enumerate(events))
    return write(folder, "\n".join(map(json.dumps, records)), "log.jsonl")


def test_an_order_is_read_by_the_same_kind_of_id_as_the_views(tmp_path):
    variant = {"sku": "a", "product": {"id": "7"}}
    log = json_log(
        tmp_path,
        {"event": "product_viewed", "data": {"productVariant": variant}},
        {"event": "checkout_completed", "data": {"checkout": {"lineItems": [{"variant": variant}]}}},
    )
    assert items_of(log) == [["a", "a"]]


def test_of_two_ids_the_one_that_every_event_has_is_the_item(tmp_path):
    log = json_log(
        tmp_path,
        {"event": "Product Viewed", "anonymousId": "v", "properties": {"product_id": "7", "sku": "a"}},
        {"event": "Order Completed", "anonymousId": "v", "properties": {"products": [{"sku": "a"}, {"sku": "b"}]}},
    )
    assert items_of(log) == [["a", "a", "b"]]


def test_products_anywhere_below_a_list_of_impressions_are_no_items(tmp_path):
    log = json_log(
        tmp_path,
        {"event_type": "commerce_event", "product_impressions": [{"products": [{"id": "x"}]}]},
        {"event_type": "commerce_event", "product_action": {"action": "view_detail", "products": [{"id": "a"}]}},
        {"event_type": "commerce_event", "product_action": {"action": "checkout", "products": [{"id": "b"}]}},
    )
    assert items_of(log) == [["a"]]


def test_algolias_list_of_hits_is_an_impression(tmp_path):
    events = [("view", "Hits Viewed", None), ("click", "Tile Tapped", None), ("conversion", "Add", "addToCart")]
    events.append(("conversion", "Products Purchased", "purchase"))
    records = (
        {"eventType": kind, "eventName": name, "eventSubtype": subtype, "userToken": "v", "objectIDs": [name]}
        for kind, name, subtype in events
    )
    assert read(json_log(tmp_path, *records))[1].kinds == {"impression": 1, "view": 1, "cart": 1, "purchase": 1}


@pytest.mark.parametrize(
    "text",
    [
        "item_id,order_id,product_id,sku,qty_ordered\n1,1,50,a,1\n2,1,51,b,1\n3,2,52,c,1\n4,2,53,d,1\n",
        "Name,Lineitem sku,Device ID\n#1,a,4\n#1,b,\n#2,c,4\n#2,d,\n",
        "shop-order-id,merchant-order-id,sku\n1,,a\n1,,b\n2,,c\n2,,d\n",
    ],
)
def test_the_number_of_a_line_is_no_item_and_a_till_is_no_user(tmp_path, text):
    sessions, tally = read(write(tmp_path, text))
    assert (sessions["items"].to_pylist(), sessions["user"].to_pylist()) == (AB_CD, [None, None])
    assert tally.kinds == {"purchase": 4}


def test_a_trackers_table_of_orders_joins_the_visits_that_led_to_them(tmp_path):
    write(tmp_path, "anonymous_id,event,product_id,ts\nv,product_viewed,a,1\n", "a.csv")
    write(tmp_path, "anonymous_id,event,product_id,ts,order_id\nv,order_completed,b,2,77\n", "b.csv")
    assert items_of(tmp_path) == [["a", "b"]]


def test_guests_with_the_id_0_are_not_one_user_where_nothing_else_names_a_visit(tmp_path):
    rows = [row for n in range(1, 7) for row in (f"0,guest{n}", f"{n},a", f"{n},b")]
    assert sorted(map(len, items_of(write(tmp_path, "\n".join(["customer_id,item", *rows]))))) == [1] * 6 + [2] * 6
    assert max(map(len, items_of(write(tmp_path, "\n".join(["customer_id,item", *sorted(rows)]))))) == 6
