"""Kinds of event, and the values of purchases."""

import json

import numpy as np
import pyarrow as pa
import pytest

from logs.log_files import items_of, read, write
from nextclick.errors import UserError
from nextclick.logs.kinds import kind_of
from nextclick.logs.options import KIND_NAMES, LogOptions
from nextclick.logs.sources import open_log
from nextclick_models.clicks import Kind

TYPES = ["View Item", "zoom", "add_to_cart", "remove-from-cart", "view_item_list", "begin_checkout", "PURCHASE"]
LOG = "session,item,event\n1,,page_view\n1,,newsletter\n" + "".join(f"1,{n},{name}\n" for n, name in enumerate(TYPES))


def events_of(source, **options):
    return pa.concat_tables(table for table, _ in open_log(source, LogOptions(**options)).parts[0].events())


def test_each_kind_is_known_by_its_own_name():
    assert [kind_of(name) for name in KIND_NAMES] == [*Kind, None]


def test_every_event_is_counted_once(tmp_path):
    sessions, counts = read(write(tmp_path, LOG))
    assert sessions["items"].to_pylist() == [["0", "1", "2", "6"]]
    assert sessions["kinds"].to_pylist() == [[Kind.VIEW, Kind.VIEW, Kind.CART, Kind.PURCHASE]]
    assert (counts.clicks, counts.removals, counts.impressions, counts.not_products, counts.rejected) == (4, 1, 1, 3, 0)
    assert counts.unknown_types == {"zoom": 1}


@pytest.mark.parametrize(
    ("options", "items"),
    [
        ({"event_kinds": "zoom=skip,Begin Checkout=cart"}, "0256"),
        ({"event_kinds": {"view_item": "impression"}}, "126"),
        ({"events": "cart,purchase"}, "26"),
        ({"events": "view_item,begin_checkout"}, "05"),
        ({"event_column": "none", "max_bad_share": 1}, "0123456"),
    ],
    ids=str,
)
def test_options_choose_what_counts(options, items, tmp_path):
    assert items_of(write(tmp_path, LOG), **options) == [list(items)]


def test_a_type_that_the_log_spells_selects_only_itself(tmp_path):
    assert items_of(write(tmp_path, "session,item,event\n1,a,view\n1,b,click\n"), events="view") == [["a"]]


def test_a_view_without_its_item_is_a_bad_row(tmp_path):
    assert read(write(tmp_path, "session,item,event\n1,a,view\n1,,view\n"))[1].rejected == 1


def test_a_products_type_is_no_event_type(tmp_path):
    path = write(tmp_path, "session,item,type\n1,a,basket\n1,b,chair\n1,c,table\n")
    assert "kind" not in events_of(path).column_names


def test_a_log_without_clicks_names_its_types(tmp_path):
    path = write(tmp_path, "session,item,event\n1,a,checkout\n1,b,checkout\n")
    with pytest.raises(UserError, match=r"types are: checkout.*--event-kinds"):
        read(path)
    assert items_of(path, event_kinds="checkout=purchase") == [["a", "b"]]


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("invoice,sku,quantity,unit price\n1,a,6,2.55\n1,b,-1,3\n1,c,,4\n", {}, [15.3, 4]),
        ('order_id;sku;price\n1;a;"1.299,50 €"\n1;b;$1,299.50\n1;c;free\n', {}, [1299.5, 1299.5, np.nan]),
        ("user,sku,qty,price,line_total\n1,a,2,5,9\n", {}, [9]),
        ("user,sku,event,price,paid\n1,a,view,5,\n1,a,buy,5,4\n", {"value_column": "paid"}, [np.nan, 4]),
        (json.dumps({"user": 1, "event": "order", "revenue": 9, "items": ["a", "b"]}), {}, [4.5, 4.5]),
    ],
    ids=str,
)
def test_values_of_purchases(text, options, values, tmp_path):
    np.testing.assert_array_equal(events_of(write(tmp_path, text, "log"), **options)["value"], values)


def test_crawlers_that_name_themselves_are_marked(tmp_path):
    agents = ["Googlebot/2.1", "Mozilla/5.0 (CUBOT X30)", "python-requests/2.31", "Baiduspider", ""]
    path = write(tmp_path, "session,item,user_agent\n" + "".join(f"1,a,{agent}\n" for agent in agents))
    assert events_of(path)["crawler"].to_pylist() == [True, False, False, True, False]


@pytest.mark.parametrize(
    "text",
    [
        "session,item,event_type,event_name\n1,a,shop,view_item\n1,a,shop,add_to_cart\n",
        "session,item,event_type,se_action,product_action\n1,a,event_product,view,NULL\n1,a,event_product,NULL,add\n",
        "session,item,what\n1,a,pv\n1,a,cart\n",
    ],
)
def test_the_type_comes_from_the_column_that_tells_it(text, tmp_path):
    assert events_of(write(tmp_path, text))["kind"].to_pylist() == [Kind.VIEW, Kind.CART]


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("basket_remove", {"remove": 1}),
        ("Item Deleted From Bag", {"remove": 1}),
        ("carousel_impression", {"impression": 1}),
        ("Bundle Added To Basket", {"cart": 1}),
        ("partial_refund", {}),
        ("purchase_cancelled", {}),
        ("wishlist_remove", {}),
        ("checkout_shipping", {}),
    ],
)
def test_a_shops_own_name_is_known_by_its_words(tmp_path, name, kinds):
    sessions, tally = read(write(tmp_path, f"session,item,event\n1,a,view\n1,b,{name}\n1,,{name}\n"))
    assert (tally.kinds, tally.rejected, tally.unknown_types) == ({"view": 1} | kinds, 0, {})
    assert sessions["items"].to_pylist() == [["a", "b"] if "cart" in kinds else ["a"]]


@pytest.mark.parametrize("name", ["impression_click", "cart_address_changed", "returning_customer_order_hint"])
def test_similar_words_make_no_kind(tmp_path, name):
    assert read(write(tmp_path, f"session,item,event\n1,a,view\n1,b,{name}\n"))[1].unknown_types == {name: 1}


def test_a_known_type_in_a_second_column_beats_an_unknown_one(tmp_path):
    log = write(tmp_path, "session,item,event_type,action\n1,a,view,\n1,b,view,\n1,c,update,add\n1,d,update,remove\n")
    assert read(log)[1].kinds == {"view": 2, "cart": 1, "remove": 1}
    assert items_of(log, events="update") == [["c", "d"]]
    assert items_of(log, event_kinds="update=skip") == [["a", "b"]]


def test_a_files_kind_does_not_pass_to_the_next_nested_file(tmp_path):
    for time, name in enumerate(["impressions", "views"]):
        record = {"user_pseudo_id": "v", "event_timestamp": time, "items": [{"item_id": name}]}
        write(tmp_path, json.dumps(record), f"{name}.jsonl")
    assert items_of(tmp_path) == [["views"]]


def test_among_files_without_types_a_files_name_is_its_kind(tmp_path):
    for time, name in enumerate(["impressions", "views", "add_to_cart", "remove_from_cart", "purchases"]):
        write(tmp_path, f"visitor_id,item,ts\nv,{name},{time}\n", f"{name}.csv")
    sessions, tally = read(tmp_path)
    assert sessions["items"].to_pylist() == [["views", "add_to_cart", "purchases"]]
    assert sessions["kinds"].to_pylist() == [[Kind.VIEW, Kind.CART, Kind.PURCHASE]]
    assert (tally.impressions, tally.removals) == (1, 1)
    assert read(tmp_path, event_column="none")[1].kinds == {"view": 5}
    assert items_of(tmp_path / "impressions.csv") == [["impressions"]]
