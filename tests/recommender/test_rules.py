import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import nextclick
from nextclick.cli.main import app
from nextclick.errors import UserError
from nextclick.items.table import ItemTable
from nextclick.recommender.query import Query, Why
from nextclick.recommender.rules.fields import FieldIndex
from nextclick.recommender.rules.placements import read_placements
from nextclick.recommender.scenarios.engine import ScenarioEngine
from support import CYCLE, publish_small_model, sku

NUMBERS = range(CYCLE + 2)
FIELDS = {
    "item_id": list(map(sku, NUMBERS)),
    "title": [f"Thing {n}" for n in NUMBERS],
    "category": [["Camping > Tents", "Camping > Lamps", "Lamps"][n % 3] for n in NUMBERS],
    "brand": ["ab"[n % 2] for n in NUMBERS],
    "price": [float(n) for n in NUMBERS],
    "tags": [["new"] if n < 5 else [] for n in NUMBERS],
    "size": [str(40 + n % 4) for n in NUMBERS],
    "weight": pa.array([19.99 if n == 7 else np.nan for n in NUMBERS], pa.float32()),
    "barcode": [2**60 + n for n in NUMBERS],
    "added": [datetime.date(2026, 1, 1) + datetime.timedelta(n) for n in NUMBERS],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    publish_small_model(path := tmp_path_factory.mktemp("model"), "item-knn")
    return path


@pytest.fixture(scope="module")
def shop(folder):
    return stocked(nextclick.load(folder))


def stocked(model, **fields):
    return model.with_catalogue(ItemTable.from_fields(FIELDS | fields))


def ids(found):
    return [item for item, _ in found]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"category": "Tents"}, range(0, CYCLE, 3)),
        ({"category": "Lamps"}, range(2, CYCLE, 3)),
        ({"category": "Camping>Lamps"}, range(1, CYCLE, 3)),
        ({"category": "Camp"}, []),
        ({"size": 41}, range(1, CYCLE, 4)),
        ({"price": ["3", 4.0, np.int64(5)]}, [3, 4, 5]),
        ({"price": {"min": 9, "max": 3}}, []),
        ({"brand": []}, []),
        ({"weight": {"max": 19.99}}, [7]),
        ({"barcode": 2**60 + 1}, [1]),
        ({"added": {"min": "2026-01-03", "max": "2026-01-04"}}, [2, 3]),
    ],
)
def test_a_field_reads_a_value_in_its_own_way(shop, where, expected):
    assert sorted(ids(shop.recommend([], 100, where=where))) == list(map(sku, expected))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"prise": 3}}, "no field 'prise'. Did you mean 'price'"),
        ({"where": {"image": "a"}}, "no field 'image'"),
        ({"boost": [{"where": {"colour": "red"}, "by": 2}]}, "no field 'colour'"),
        ({"max_per": {"colour": 1}}, "no field 'colour'"),
        ({"fields": ["colour"]}, "no field 'colour'"),
        ({"max_per": {"tags": 1}}, "'tags' holds lists"),
        ({"where": {"price": "cheap"}}, "holds numbers, so it cannot be compared with 'cheap'"),
        ({"where": {"size": {"min": 41}}}, "'size' holds text"),
        ({"where": {"price": {"least": 3}}}, "where.price: A condition takes min, max and not. There is no least"),
        ({"where": {"price": float("nan")}}, "where.price: A value is"),
        ({"where": {"price": None}}, "A condition is"),
        ({"where": "price > 3"}, "where: Input should be a valid dictionary"),
        ({"where": {"price": list(range(600)), "barcode": list(range(600))}}, "limit is 1,000"),
        ({"boost": [{"where": {}, "by": 11}]}, "boost.0.by"),
        ({"pin": "010"}, "pin: Give a list"),
        ({"offset": 9_990}, "Paging ends at 10,000"),
        ({"scenario": "basket"}, "no scenario 'basket'"),
        ({"placement": "top"}, "no placement 'top'"),
        ({"kinds": ["bought"]}, "not 'bought'"),
        ({"kinds": []}, "one kind for each item"),
        ({"wehre": {}}, "no option wehre"),
    ],
)
def test_bad_rules_are_refused_by_name(shop, options, message):
    with pytest.raises(UserError, match=message):
        shop.recommend(["010"], **options)


def test_a_model_without_a_catalogue_says_so(folder):
    with pytest.raises(UserError, match=r"no field 'price'.*no catalogue"):
        nextclick.load(folder).recommend(where={"price": 3})


def test_a_recommender_that_has_answered_can_go_to_another_process(shop):
    found = shop.recommend(["010"], where={"brand": "a"})
    assert pickle.loads(pickle.dumps(shop)).recommend(["010"], where={"brand": "a"}) == found


def test_a_boost_divides_an_items_place(shop):
    plain = ids(shop.recommend(["010"], 30))
    boosted = ids(shop.recommend(["010"], 10, boost=[{"where": {"item_id": plain[29]}, "by": 3}]))
    assert boosted == [*plain[:9], plain[29]]


def test_a_variant_in_stock_takes_the_place_of_a_sold_out_one(shop):
    plain = shop.recommend(["010"], 4)
    first, second, *rest = ids(plain)
    groups = ["tent" if sku(n) in (first, second, "061") else None for n in NUMBERS]
    assert ids(stocked(shop, group=groups).recommend(["010"], 3)) == [first, *rest]
    sold_out = stocked(shop, group=groups, available=[sku(n) not in (first, second) for n in NUMBERS])
    assert sold_out.recommend(["010"], 3) == [("061", plain[0].score), *plain[2:]]
    assert "061" not in ids(sold_out.recommend(["010"], 100, scenario="next-click"))


def test_what_the_session_bought_is_left_out_even_if_pinned(shop):
    assert ids(shop.recommend(["011", "010"], 1, pin=["011"])) == ["011"]
    assert "011" not in ids(shop.recommend(["011", "010"], 100, pin=["011"], kinds=["purchase", "view"]))


def test_unknown_candidates_come_last_and_are_named(shop):
    found = shop.recommend(["010"], candidates=["new", "061", "030", "011", "new"], why=True, fields=["title"])
    assert (ids(found), found.unknown_candidates) == (["011", "030", "061", "new"], ["new", "061"])
    assert found.why == [Why("session", "010"), Why("trending"), Why("candidates"), Why("candidates")]
    assert [own["title"] for own in found.fields] == ["Thing 11", "Thing 30", "Thing 61", None]
    assert ids(shop.with_catalogue(None, listed_only=True).recommend(candidates=["new", "061"])) == ["061"]


@pytest.mark.parametrize("scenario", ["product", "cart", "next-click"])
def test_why_and_fields_alone_give_what_they_give_beside_other_rules(shop, scenario):
    alone, beside = (
        shop.recommend(["010"], 5, scenario=scenario, one_variant=False, why=True, fields=["title"], **more).to_dict(1)
        for more in ({}, {"where": {"item_id": {"not": "absent"}}})
    )
    assert alone == beside
    assert all(item["fields"]["title"] and item["why"] for item in alone["items"])


def test_the_answer_has_only_what_was_asked_for(shop):
    plain = shop.recommend([], 1).to_dict(7)
    assert list(plain["items"][0]) == ["item_id", "score"]
    assert (plain["scenario"], plain["model_version"], "unknown_candidates" in plain) == ("home", 7, False)
    (item,) = shop.recommend(["010"], 1, pin=[" ", "004"], why=True, fields=["tags", "image", "weight"]).to_dict(7)[
        "items"
    ]
    assert (item["why"], item["fields"]) == (
        {"source": "pinned", "item_id": None},
        {"tags": ["new"], "image": None, "weight": None},
    )


def test_a_capped_list_is_filled_from_beyond_the_deepest_ranking(shop, monkeypatch):
    for name, value in ("MAX_DEPTH", 6), ("_SECOND_DEPTH", 3):
        monkeypatch.setattr(f"nextclick.recommender.rules.builder.{name}", value)
    order = ids(shop.recommend(["010"], 100, scenario="next-click"))
    brands = [f"brand {order.index(sku(n)) // 20 if n < CYCLE else 0}" for n in NUMBERS]
    capped, options = stocked(shop, brand=brands), {"scenario": "next-click", "max_per": {"brand": 2}}
    whole = ids(capped.recommend(["010"], 6, **options))
    assert whole[:2] == order[:2]
    assert set(whole[2:]) == {*order[20:22], *order[40:42]}
    assert ids(capped.recommend(["010"], 3, offset=3, **options)) == whole[3:]


@pytest.mark.parametrize("options", [{}, {"where": {"brand": "a"}}, {"max_per": {"category": 9}}])
def test_pages_fit_together_where_an_index_misses_items_of_short_lists(shop, monkeypatch, options):
    def missing_the_best(engine, prefixes, scenarios, filters, available):
        own = [one._replace(banned=one.banned | {best}) if one.k < 8 else one for one in filters]
        return rank(engine, prefixes, scenarios, own, available)

    rank, best = ScenarioEngine.rank, shop.items.numbers[shop.recommend(["010"], 1, **options)[0].item_id]
    monkeypatch.setattr(ScenarioEngine, "rank", missing_the_best)
    pages = [ids(shop.recommend(["010"], 2, offset=offset or None, **options)) for offset in range(0, 20, 2)]
    shown = [item for page in pages for item in page]
    assert len(set(shown)) == 20
    assert shop.items.ids[best] in shown[2:]


def test_fields_are_indexed_once_and_broad_ranges_are_never_listed(shop, monkeypatch):
    for name, value in ("_SECOND_DEPTH", 20), ("_ROWS_PER_RANKED", 1), ("_EXPECTED_IN_RANGE", 1):
        monkeypatch.setattr(f"nextclick.recommender.rules.builder.{name}", value)
    earlier, later = stocked(shop), stocked(shop, brand=["c"] * len(NUMBERS))
    earlier.recommend(["010"], where={"price": 3, "brand": "a"})
    indexed, index = [], FieldIndex.__init__
    monkeypatch.setattr(FieldIndex, "__init__", lambda *given: indexed.append(given[1]) or index(*given))
    later.warm_up(earlier)
    assert indexed == ["brand"]
    assert len(later.recommend(["010"], 3, where={"brand": "c"})) == 3
    misses = later._answerer.selections._ranges.cache_info
    for low in range(8):
        assert len(later.recommend(["010"], 3, where={"price": {"min": low}})) == 3
    assert (indexed, misses().misses) == (["brand"], 0)


PLACEMENTS = """
# Below the product
below:
  scenario: similar
  k: 5
  where: {brand: a, price: {max: 30}}
  exclude: [008]
  pin: [002]
  fields: [title]
plain: {}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_placement_is_its_scenario_and_rules(shop, tmp_path, encoding):
    (tmp_path / "p.yaml").write_text(PLACEMENTS, encoding, newline="\r\n")
    placed = shop.with_placements(tmp_path / "p.yaml")
    rules = {"where": {"brand": "a", "price": {"max": 30}}, "exclude": ["008"], "pin": ["002"]}
    found = placed.recommend(["010"], placement="below")
    assert found == shop.recommend(["010"], 5, scenario="similar", **rules)
    assert (found.scenario, found.fields[0]) == ("similar", {"title": "Thing 2"})
    assert placed.recommend(["010"], placement="plain") == shop.recommend(["010"])


def test_a_request_adds_to_a_placement_but_cannot_loosen_it(shop):
    placed = shop.with_placements({"p": {"k": 3, "where": {"price": {"max": 30}}, "max_per": {"brand": 4}}})
    found = placed.recommend(["010"], 50, placement="p", where={"price": {"min": 20, "max": 50}}, max_per={"brand": 9})
    assert len(found) == 8
    assert all(20 <= int(item) <= 30 for item in ids(found))
    assert len(placed.recommend(["010"], placement="p", max_per={"brand": 1})) == 2
    assert placed.placements["p"].applied(Query([], scenario="cart")).scenario == "cart"


def test_placements_may_be_json_with_tabs(tmp_path):
    placements = {"p": {"k": 3, "why": True, "scenario": None, "where": {"title": "🏕 \\/"}, "pin": [7]}}
    (tmp_path / "p.json").write_text(json.dumps(placements, indent="\t"))
    found = read_placements(tmp_path / "p.json")["p"]
    assert (found.k, found.why, found.scenario, found.where, found.pin) == (3, True, None, {"title": "🏕 \\/"}, ["7"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a name for each placement"),
        ("top:", "top needs its scenario"),
        ("top: {scenario: basket}", "placement top: scenario: Input should be 'product'"),
        ("top: {wher: {brand: a}}", "placement top: There is no option wher"),
        ("top: {where: {colour: red}}", "placement top: The catalogue has no field 'colour'"),
        ("top: {where: {brand: }}", "where.brand: A condition is"),
        ("top: {}\ntop: {}", "twice: top, in line 2"),
        ("top:\n  k: 3\n k: 4", "line 3"),
        ("top: !!python/object/apply:os.getcwd []", "top needs its scenario"),
        ("#" * 200_001, "limit is 200,000 bytes"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "its aliases"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_placements_are_refused(shop, tmp_path, text, message):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        shop.with_placements(tmp_path / "p.yaml")


def test_load_takes_a_catalogue_and_placements(folder):
    products = pd.DataFrame({"id": map(sku, range(30)), "stock": [n % 2 for n in range(30)]})
    model = nextclick.load(folder, catalogue=products, listed_only=True, placements={"all": {"k": 100}})
    assert sorted(ids(model.recommend(placement="all"))) == list(map(sku, range(1, 30, 2)))


@pytest.fixture
def command(folder, tmp_path, capsys):
    def run(flags):
        app(["recommend", str(folder), "010", "--catalogue", str(products), *flags.split()], standalone_mode=False)
        return capsys.readouterr().out

    products = tmp_path / "products.parquet"
    pd.DataFrame({name: FIELDS[name] for name in ("item_id", "brand", "price", "title")}).to_parquet(products)
    return run


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (
            "--where price>=20 --where price<=30 --where brand!=a",
            {"where": {"price": {"min": 20, "max": 30}, "brand": "b"}},
        ),
        ('--where {"brand":"a"} --offset 2 --why', {"where": {"brand": "a"}, "offset": 2, "why": True}),
        ("--where price=3 --where price=4 --scenario cart", {"where": {"price": [3, 4]}, "scenario": "cart"}),
        (
            "--boost 3:brand=a --max-per brand=4",
            {"boost": [{"where": {"brand": "a"}, "by": 3}], "max_per": {"brand": 4}},
        ),
        ("--candidate new --candidate 050 --field price", {"candidates": ["new", "050"], "fields": ["price"]}),
    ],
)
def test_the_command_has_the_same_rules(shop, command, flags, options):
    assert json.loads(command(f"{flags} --json")) == shop.recommend(["010"], **options).to_dict(1)


def test_the_command_prints_reasons_and_fields(command):
    pinned, second = (line.split("\t") for line in command("-k 2 --pin 050 --why --field title").splitlines())
    assert (pinned[0], pinned[2:], second[2]) == ("050", ["pinned", "Thing 50"], "session 010")
    for flags in "--where price>3", "--where price=3 --where price<=4", "--where {", "--boost 2", "--max-per brand":
        with pytest.raises(UserError, match=r"condition|takes"):
            command(flags)
