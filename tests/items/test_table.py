import pickle

import pandas as pd
import pytest

from nextclick.items.table import NO_ROW, ItemTable


def catalogue(**available):
    ids = list(available)
    fields = {"title": [item.upper() for item in ids], "available": list(available.values()), "size": [1.5] * len(ids)}
    return ItemTable.from_fields({"item_id": ids, **fields})


def rows(items, *fields):
    return [tuple(record.values()) for record in items.records(range(len(items)), ["item_id", *fields])]


def test_numbered_items_come_before_those_that_are_only_listed():
    items = ItemTable.from_ids(["b", "x", "a"]).with_catalogue(catalogue(a=True, new=True, b=False))
    assert rows(items, "title", "size") == [("b", "B", 1.5), ("x", None, None), ("a", "A", 1.5), ("new", "NEW", 1.5)]
    assert items.numbered_ids.to_pylist() == ["b", "x", "a"]
    assert items.available().tolist() == [False, True, True, True]
    assert items.available(listed_only=True).tolist() == [False, False, True, True]
    assert items.rows_of(["new", "absent"]).tolist() == [3, NO_ROW]


def test_renumbering_keeps_fields_with_their_items():
    items = ItemTable.from_ids(["a", "x", "b"]).with_catalogue(catalogue(a=True, b=False, c=True))
    assert rows(items.renumbered(["c", "y", "a"]), "title") == [("c", "C"), ("y", None), ("a", "A"), ("b", "B")]
    assert rows(items.renumbered([])) == [("a",), ("b",), ("c",)]


def test_a_shorter_catalogue_brings_back_nothing_that_is_sold_out():
    served = catalogue(a=True, b=False, c=True).with_catalogue(catalogue(a=True)).with_catalogue(catalogue(a=True))
    items = ItemTable.from_ids(["a", "b", "c"]).with_catalogue(served)
    assert rows(items, "available", "listed") == [("a", True, True), ("b", False, False), ("c", True, False)]
    assert items.with_catalogue(catalogue(b=True)).available().all()


def test_an_item_that_leaves_a_list_of_sold_out_items_is_back():
    items = ItemTable.from_ids(["a", "b"]).with_catalogue(catalogue(a=False)).with_catalogue(catalogue(b=False))
    assert items.available().tolist() == [True, False]


@pytest.mark.parametrize("listed", [None, catalogue(a=False, new=True)])
@pytest.mark.parametrize("ids", [[], ["b", "a"]])
def test_a_table_is_read_back_as_it_was(ids, listed, tmp_path):
    items = ItemTable.from_ids(ids).with_catalogue(listed) if listed else ItemTable.from_ids(ids)
    (tmp_path / "items.parquet").write_bytes(items.to_parquet())
    assert ItemTable.read(tmp_path / "items.parquet") == items == pickle.loads(pickle.dumps(items))


def test_format_1_has_ids_alone(tmp_path):
    pd.DataFrame({"item_id": ["b", "a"], "train": [4, 2]}).to_parquet(tmp_path / "items.parquet")
    assert ItemTable.read(tmp_path / "items.parquet") == ItemTable.from_ids(["b", "a"])
