import csv
import gzip
import io
import json
import random

import pandas as pd
import pytest

from nextclick.catalogue.options import CatalogueOptions
from nextclick.catalogue.reading import read_catalogue
from nextclick.errors import UserError

CLEAN = "id,title,category,available\n007,Café,Food,true\n7,Tent,,false\n"
RSS = (
    '<?xml version="1.0"?>\n<rss xmlns:g="http://base.google.com/ns/1.0"><channel><title>Shop</title>{}</channel></rss>'
)


@pytest.fixture
def read(tmp_path):
    def read(content, known=None, name="catalogue", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        options = CatalogueOptions(**{f"catalogue_{option}": value for option, value in options.items()})
        return read_catalogue(tmp_path / name, options, known)

    return read


def by_id(catalogue, *fields):
    """Each item's one field, or a tuple of several."""
    rows = [list(record.values()) for record in catalogue.items.table.select(["item_id", *fields]).to_pylist()]
    return {item: values[0] if len(values) == 1 else tuple(values) for item, *values in rows}


def sold_out(catalogue):
    return [item for item, available in by_id(catalogue, "available").items() if not available]


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def rss(*items):
    elements = ("".join(f"<g:{name}>{value}</g:{name}>" for name, value in item.items()) for item in items)
    return RSS.format("".join(f"<item>{item}</item>" for item in elements))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "::"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        f"Our products,,,\nBrand,Acme,,\n\n{CLEAN},,,\n{CLEAN}",
        "Availability,SKU,Name,Category\nin stock, 007 ,Café,Food\nout_of_stock,7,Tent,\n",
        "item_id,title,category,stock\n007,Caf&eacute;,Food,12\n7.0,Tent,NULL,0\n",
        "Artikelnummer;Bezeichnung;Kategorie;Bestand\n007;Café;Food;1.200\n7;Tent;;0,00\n",
        "id,title,category,Units in stock\n007,Café,Food,3\n7,Tent,,-1\n",
        "id,title,category,state\n007,Café,Food,In stock\n7,Tent,,Sold out\n",
        "id,title,category,sold_out\n007,Café,Food,\n7,Tent,,yes\n",
        "item_id:token\tmovie_title:token_seq\tgenre:token\tactive:token\n007\tCafé\tFood\t1\n7\tTent\t\t0\n",
        '{"id": "007", "title": "Café", "category": "Food", "available": true}\n'
        '{"id": 7, "title": "Tent", "available": false}',
        '<products><product id="007"><name>Café</name><category>Food</category><stock>2</stock></product>\n'
        '<!-- <product id="8"></product> --><product id="7"><name>Tent</name><stock>0</stock></product></products>',
    ],
)
def test_a_catalogue_as_people_save_it(content, read):
    catalogue = read(content)
    assert by_id(catalogue, "title", "category", "available") == {
        "007": ("Café", "Food", True),
        "7": ("Tent", None, False),
    }
    assert catalogue.report.problems() == []


@pytest.mark.parametrize("form", ["parquet", "xlsx", "frame"])
def test_typed_columns(form, tmp_path):
    source = pd.DataFrame({"id": [7.0, 8], "available": [False, True], "price": [1.234, None], "Weight (kg)": [2, 3]})
    if form != "frame":
        frame, source = source, tmp_path / f"catalogue.{form}"
        frame.to_parquet(source) if form == "parquet" else frame.to_excel(source, index=False, startrow=2)
    assert by_id(read_catalogue(source), "available", "price", "weight_kg") == {
        "7": (False, 1.234, 2),
        "8": (True, None, 3),
    }


def test_a_merchant_feed(read):
    first = {"id": "a", "title": "Tent &amp; pegs", "product_type": "Food, Drink &gt; Tea", "price": "20.00 EUR"}
    first |= {"sale_price": "15.00 EUR", "availability": "preorder", "item_group_id": "g", "color": "red"}
    first |= {"shipping": "<g:price>5 EUR</g:price>", "cost_of_goods_sold": "3 EUR"}
    second = {"id": "b", "price": "9.00 EUR", "sale_price": "5.00 EUR", "availability": "out_of_stock"}
    second |= {"sale_price_effective_date": "2016-02-24T13:00-0800/2016-02-29T15:30-0800", "item_group_id": "g"}
    catalogue = read(gzip.compress(rss(first, second).encode()), name="feed.xml.gz")
    assert by_id(catalogue, "title", "category", "price", "currency", "available", "group", "color") == {
        "a": ("Tent & pegs", "Food, Drink > Tea", 15, "EUR", True, "g", "red"),
        "b": ("Tent & pegs", "Food, Drink > Tea", 9, "EUR", False, "g", "red"),
    }
    assert "cost_of_goods_sold" not in catalogue.items.fields


def test_an_atom_feed_in_the_encoding_that_it_declares(read):
    feed = (
        '<?xml version="1.0" encoding="ISO-8859-1"?><feed xmlns="http://www.w3.org/2005/Atom" '
        'xmlns:m="http://base.google.com/ns/1.0"><id>shop</id><entry><id>tag:1</id><m:id>a</m:id><title>Café</title>'
        '<link href="/a"/><summary><![CDATA[<p>Hot</p>]]></summary><m:product_type>A</m:product_type>'
        "<m:product_type>B > C</m:product_type></entry></feed>"
    )
    fields = by_id(read(feed.encode("latin-1")), "title", "link", "description", "categories")
    assert fields == {"a": ("Café", "/a", "Hot", ["A", "B > C"])}


SHOPIFY = [
    ["hat", "Hat", "<p>Warm,\nsoft</p>", "Acme", "Hats", "wool, red", "TRUE", "Size", "S", "'01",
     "shopify", 0, "deny", 9, "active"],
    ["hat", "", "", "", "", "", "", "", "M", "02", "shopify", 3, "deny", 11, ""],
    ["hat", *[""] * 14],
    ["mug", "Mug", "", "", "", "", "TRUE", "Title", "Default Title", "03", "shopify", 0, "continue", 5, "active"],
    ["map", "Map", "", "", "", "", "TRUE", "Title", "Default Title", "04", "", 0, "deny", 5, "active"],
    ["cap", "Cap", "", "", "", "", "TRUE", "Size", "S", "05", "shopify", 8, "deny", 5, "draft"],
    ["cap", "", "", "", "", "", "", "", "M", "06", "shopify", 8, "deny", 5, ""],
]  # fmt: skip


@pytest.mark.parametrize(
    "header",
    [
        "Handle,Title,Body (HTML),Vendor,Type,Tags,Published,Option1 Name,Option1 Value,Variant SKU,"
        "Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Status\n",
        "URL handle,Title,Description,Vendor,Type,Tags,Published on online store,Option1 name,Option1 value,SKU,"
        "Inventory tracker,Inventory quantity,Continue selling when out of stock,Price,Status\n",
    ],
)
def test_a_shopify_export(header, read):
    catalogue = read(export := header + delimited(SHOPIFY))
    fields = by_id(catalogue, "title", "description", "brand", "category", "tags", "size", "price", "group")
    assert fields["02"] == ("Hat", "Warm, soft", "Acme", "Hats", ["wool", "red"], "M", 11, "hat")
    assert (len(fields), sold_out(catalogue), catalogue.report.problems()) == (6, ["01", "05", "06"], [])
    assert by_id(read(export, ["hat", "cap"]), "available") == {"hat": True, "mug": True, "map": True, "cap": False}
    assert by_id(read(export, ["01", "02", "hat"]), "available")["hat"]


def test_a_woocommerce_export(read):
    export = (
        "ID,Type,SKU,Name,Published,Visibility in catalog,In stock?,Stock,Regular price,Categories,Images,Parent,"
        "Attribute 1 name,Attribute 1 value(s)\n"
        '1,variable,,Tee,1,visible,1,0,,"Tops > Tees, Sale\\, last","/a.jpg, /b.jpg",,Color,"Red, Blue"\n'
        '2,variation,t-r,Tee - Red,1,visible,backorder,parent,"12,50",,,id:1,Color,Red\n'
        '3,variation,t-b,Tee - Blue,1,visible,0,0,"14,00",,,id:1,Color,Blue\n'
        "4,variable,cap,Cap,'-1,visible,1,,,Hats,,,,\n"
        "5,variation,c-s,Cap - S,1,visible,1,,5,,,cap,,\n"
        "6,simple,key,Key,1,hidden,1,,5,,,,,\n"
    )
    catalogue = read(export, ["1", "2", "6"])
    assert (sold_out(catalogue), catalogue.report.problems()) == (["3", "4", "5", "6"], [])
    fields = by_id(catalogue, "categories", "image", "price", "group", "color")
    assert fields["2"] == (["Tops > Tees", "Sale, last"], "/a.jpg", 12.5, "1", "Red")
    assert fields["1"][2:4] == (12.5, "1")
    catalogue = read(export, ["t-r", "cap"])
    assert (sold_out(catalogue), catalogue.report.problems()) == (["t-b", "cap", "c-s", "key"], [])


def test_a_magento_export(read):
    catalogue = read(
        "sku,store_view_code,product_type,categories,name,product_online,price,additional_attributes,qty,is_in_stock,"
        "configurable_variations\n"
        'b-s,,simple,,Bag S,1,30.000000,"size=S,manufacturer=Acme, Inc",0.0000,0,\n'
        "b-m,,simple,,Bag M,1,34.000000,size=M,5.0000,1,\n"
        'b,,configurable,"Root/Gear,Root/Gear/Bags,Root",Bag,1,,,0.0000,1,"sku=b-s,size=S|sku=b-m,size=M"\n'
        "b,de,configurable,,Tasche,2,,,,,\n"
        "c,,simple,Root/Gear,Cup,2,4.000000,,9.0000,1,\n"
    )
    assert by_id(catalogue, "title", "categories", "price", "brand", "size", "group", "available") == {
        "b-s": ("Bag S", ["Gear > Bags"], 30, "Acme, Inc", "S", "b", False),
        "b-m": ("Bag M", ["Gear > Bags"], 34, None, "M", "b", True),
        "b": ("Bag", ["Gear > Bags"], 30, None, None, "b", True),
        "c": ("Cup", ["Gear"], 4, None, None, None, False),
    }
    assert catalogue.report.problems() == []


def test_lists_in_json(read):
    products = [
        {"id": 1, "title": "Hat", "tags": ["a, b", "c"],
         "variants": [{"sku": "s", "available": False}, {"sku": "m", "available": True}]},
        {"id": 2, "title": "Mug", "tags": [], "variants": [{"sku": "x", "available": False}]},
    ]  # fmt: skip
    lines = "\n".join(map(json.dumps, products))
    assert by_id(read(lines, ["1"]), "tags", "available") == {"1": (["a, b", "c"], True), "2": (None, False)}
    assert sold_out(read(json.dumps({"products": products}), ["m"])) == ["s", "x"]


@pytest.mark.parametrize(
    ("cells", "prices", "currency"),
    [
        (["$1,299.00", "$5"], [1299, 5], "$"),
        (["1.299,00 €", "1.299 €"], [1299, 1299], "€"),
        (["1\xa0299,5 kr", ""], [1299.5, None], "kr"),
        (["CHF 1'299.–", "CHF 2.50"], [1299, 2.5], "CHF"),
        (["1,299", "9.99", "1.299", "1,200,300"], [1299, 9.99, 1.299, 1200300], None),
        (["R$ 1,299", "R$ 0,99", "R$ 1.200.300"], [1.299, 0.99, 1200300], "R$"),
    ],
)
def test_prices(cells, prices, currency, read):
    catalogue = read(delimited([("id", "price"), *enumerate(cells)]))
    assert (catalogue.items["price"].to_pylist(), catalogue.items["currency"][0].as_py()) == (prices, currency)
    assert catalogue.report.problems() == []


@pytest.mark.parametrize(("price", "note"), [("on request", "no price"), ("1.299", "is read as 1.299")])
def test_a_doubtful_price_is_reported_and_costs_no_sale(price, note, read):
    catalogue = read(f"id,price\na,{price}\n")
    assert note in catalogue.report.problems()[0]
    assert sold_out(catalogue) == []


def test_counts_are_numbers_however_they_are_written(read):
    catalogue = read("id;qty\na;1.500\nb;1,500.5\nc;2,5\nd;0.000\ne;１２\nf;-3\ng;many\nTotal;3000\n")
    assert catalogue.items["qty"].to_pylist() == [1500, 1500.5, 2.5, 0, 12, -3, None]
    assert sold_out(catalogue) == ["d", "f", "g"]


def test_other_columns_are_fields(read):
    catalogue = read("id,genres,Organic?,Zip,weight,listed,empty\na,X|Y,yes,007,1.5,x1,\nb,Y,no,12,,x2,\n")
    assert by_id(catalogue, "categories", "organic", "zip", "weight", "listed_", "available") == {
        "a": (["X", "Y"], True, "007", 1.5, "x1", True),
        "b": (["Y"], False, "12", None, "x2", True),
    }
    assert "empty" not in catalogue.items.fields


def test_the_id_is_the_column_that_matches_the_log(read):
    table = "id,sku,Nummer,qty\n1,a,n1,3\n2,b,n2,0\n3,c,n3,4\n"
    for known, expected in (["a", "b"], "b"), (["3", "4", "0"], "2"), (["n1", "other"], "n2"), (None, "2"):
        assert sold_out(read(table, known)) == [expected]
    with pytest.raises(UserError, match=r"lists only 0 of the 2 clicked items\. They have ids such as 'A', 'B'"):
        read(table, ["A", "B"])


def test_few_matches_need_the_id_to_be_named(read):
    table, known = "id\n" + "".join(f"item {number}\n" for number in range(20)), ["item 1", *"abcdefghij"]
    with pytest.raises(UserError, match="lists only 1 of the 11"):
        read(table, known)
    assert "has only 1 of the 11" in read(table, known, columns="id=id").report.problems()[0]


def test_options_name_any_column(read):
    table = "id;Ware;Lager;stock;brand\n1;Zelt;0;5;x\n"
    catalogue = read(table, columns="title=ware, available=3, brand=none")
    assert by_id(catalogue, "title", "available", "brand") == {"1": ("Zelt", False, None)}
    assert by_id(
        read("1::Café\n2::Tee\n".encode("cp1252"), columns={"id": 1, "title": 2}, encoding="cp1252"), "title"
    ) == {
        "1": "Café",
        "2": "Tee",
    }


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("Mat,x,maybe,5", "qty 'maybe' is not"),
        ("Mat,x,,5", "qty is empty"),
        ("Mat,x,5", "a cell is missing"),
        ("Mat, thick,x,1,5", "5 cells where 4"),
        ("Mat,x,0,5\nMat,x,1,5", "listed both"),
    ],
)
def test_an_odd_row_costs_only_its_own_item(row, reason, read):
    catalogue = read(f"title,id,qty,price\nTent,a,1,5\n{row}\nStove,b,0,5\nLamp,c,1,5\n", list("abcx"))
    assert sold_out(catalogue) == ["x", "b"]
    assert f"line 3 (x): {reason}" in catalogue.report.problems()[0]


@pytest.mark.parametrize(
    "content",
    [
        rss({"id": "a", "stock": 1}, {"id": "x", "title": "R & D", "stock": 1}, {"id": "b", "stock": 0}),
        '{"id": "a", "stock": 1}\n{"id": "x", "title": "5" nail", "stock": 1}\n{"id": "b", "stock": 0}\n',
    ],
)
def test_so_does_a_malformed_record(content, read):
    catalogue = read(content)
    assert (len(catalogue.items), sorted(sold_out(catalogue))) == (3, ["b", "x"])
    assert "2 (x): not valid" in catalogue.report.problems()[0]


def test_rows_of_one_id_may_be_its_variants(read):
    table = "product_id,sku,qty\np,a,0\np,b,1\nq,c,0\n"
    assert sold_out(catalogue := read(table, ["p"])) == ["q"]
    assert catalogue.report.problems() == []
    assert by_id(read(table, ["a"]), "group") == {"a": "p", "b": "p", "c": "q"}


@pytest.mark.parametrize("form", ["csv", "jsonl", "xml"])
def test_a_file_cut_anywhere_brings_back_nothing_that_is_sold_out(form, read):
    draw = random.Random(0)
    rows = [{"id": f"i{number}", "title": "A, b", "stock": 10 * draw.randrange(2)} for number in range(12)]
    content = {
        "csv": delimited([rows[0].keys(), *(row.values() for row in rows)]),
        "jsonl": "\n".join(map(json.dumps, rows)),
        "xml": rss(*rows),
    }[form]
    whole = read(content)
    assert sold_out(whole) == [row["id"] for row in rows if not row["stock"]]
    for end in draw.sample(range(len(content)), 25):
        try:
            served = whole.items.with_catalogue(read(content[:end]).items)
        except UserError:
            continue
        assert not served.available()[served.rows_of(sold_out(whole))].any()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no rows"),
        ("id,title\n", {}, "no rows"),
        ("thing,available\n1,true\n", {}, "no column such as id"),
        ("1,Tent,0\n2,Mat,1\n", {}, "no header"),
        ("id,stock\n1,plenty\n2,some\n3,0\n", {}, r"(?s)2 of 3 rows are odd.*'plenty'"),
        ("id,stock north,stock south\n1,0,1\n", {}, "stock north or stock south"),
        ("id,title\ncafé,a\nthé,b\n".encode("cp1252"), {}, "line 2: id is not UTF-8"),
        ("id,title\n2.10381E+18,a\n2.10382E+18,b\n", {}, "has lost digits"),
        (CLEAN, {"columns": "brand=maker"}, "brand=maker. Its columns: id, title"),
        (CLEAN, {"encoding": "klingon"}, "--catalogue-encoding klingon"),
        (rss({"id": "a"}, {"id": "b"})[:-30], {}, "cut short"),
        ("<html><body>Service unavailable</body></html>", {}, "without any item"),
        ('<!DOCTYPE r [<!ENTITY a "aa">]><r><item><id>&a;</id></item></r>', {}, "declares XML entities"),
        ("<r><item>" + "<a>" * 2_000_000, {}, "in one item, which is the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_read_says_why(content, options, message, read):
    with pytest.raises(UserError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("file", "count", "field"),
    [
        ("beauty/items.parquet", 12_101, "brand"),
        ("online-retail/items.parquet", 3_659, "price"),
        ("diginetica/items.parquet", 43_097, "category"),
        ("movielens-small/movies.csv", 9_742, "title"),
    ],
)
def test_real_catalogues(file, count, field, real_data):
    items, report = read_catalogue(real_data / file)
    assert (len(items), report.unavailable, report.problems()) == (count, 0, [])
    assert items[field].null_count < count / 5


@pytest.mark.parametrize(
    ("name", "offered", "withdrawn"),
    [
        ("is_unavailable", "0", "1"),
        ("Not in stock", "no", "yes"),
        ("not_available", "false", "true"),
        ("out_of_stock_flag", "N", "Y"),
        ("is_oos", "", "1"),
        ("Status", "1", "0"),
        ("status", "true", "false"),
        ("deleted_at", "0000-00-00 00:00:00", "2026-01-02 10:00:00"),
        ("Product Visible?", "Y", "N"),
        ("Quantité", "3", "0"),
        ("stock", "Only 2 left", "In stock (0)"),
    ],
)
def test_other_ways_to_say_that_an_item_cannot_be_bought(read, name, offered, withdrawn):
    catalogue = read(f"sku,title,{name}\nA,Tent,{offered}\nB,Stove,{withdrawn}\n")
    assert (sold_out(catalogue), catalogue.report.odd_rows) == (["B"], 0)


@pytest.mark.parametrize(
    "columns",
    ["reserved_stock 0 2", "available_colors 0 2", "hide_when_sold_out 0 1", "status 0 0", "status 0 3"],
)
def test_columns_that_only_sound_like_stock_withdraw_nothing(read, columns):
    assert sold_out(read("sku,title,{}\nA,Tent,{}\nB,Stove,{}\n".format(*columns.split()))) == []


@pytest.mark.parametrize("name", ["Torino stock", "stock_outlet"])
def test_a_warehouses_name_does_not_turn_its_stock_around(read, name):
    assert sold_out(read(f"sku,{name}\nA,1\nB,0\n")) == ["B"]


def test_a_status_that_is_off_outweighs_a_count_and_stays_a_field(read):
    catalogue = read("source_code,sku,status,quantity\ndefault,A,1,3\ndefault,B,0,5\n")
    assert by_id(catalogue, "available", "status") == {"A": (True, 1), "B": (False, 0)}


def test_a_count_that_is_not_tracked_says_nothing(read):
    assert sold_out(read("SKU,Track Inventory,Current Stock Level\nA,none,0\nB,by product,0\n")) == ["B"]


def test_units_set_aside_in_shopifys_inventory_do_not_sell_an_item_out(read):
    catalogue = read(
        "Handle,SKU,Location,Incoming,Unavailable,Committed,Available\n"
        "lamp,A,Berlin,0,1,0,4\nlamp,A,Paris,not stocked,not stocked,not stocked,not stocked\nmat,B,Berlin,0,0,2,0\n"
    )
    assert (sold_out(catalogue), catalogue.report.odd_rows) == (["B"], 0)


def test_a_sale_that_is_switched_off_leaves_the_price(read):
    catalogue = read("SKU,Price,Sale Price,On Sale\nA,9.00,5.00,No\nB,9.00,5.00,Yes\n")
    assert by_id(catalogue, "price", "on_sale") == {"A": (9, False), "B": (5, True)}


def test_nested_prices_are_read_and_nested_costs_are_not_kept(read):
    catalogue = read(json.dumps({"id": "A", "priceInfo": {"price": 9, "cost": 2, "currencyCode": "EUR"}}))
    assert by_id(catalogue, "price", "currency") == {"A": (9, "EUR")}
    assert [name for name in catalogue.items.table.column_names if "cost" in name] == []


def test_a_variant_does_not_get_the_first_variants_fields(read):
    variants = [{"sku": "A", "size": "S", "cost": 4}, {"sku": "B", "size": "L", "cost": 5}]
    records = read(json.dumps({"title": "Tent", "variants": variants}), ["A", "B"]).items.table.to_pylist()
    assert "L" in records[1].values()
    assert not any(value in ("A", "S", 4, 5) for value in records[1].values())
