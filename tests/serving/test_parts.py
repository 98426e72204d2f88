import asyncio
import tracemalloc

import pandas as pd
import pytest

from nextclick.errors import UserError
from nextclick.online.events import Event
from nextclick.recommender.recommender import Query
from nextclick.serving import batching, sessions
from nextclick.serving.catalogue import read_catalogue
from nextclick.serving.refusals import Refusal
from nextclick.serving.shop import Shop
from support import publish_small_model

CLEAN = "id,title,category,available\n007,Café,Food,true\n7,Tent,,false\n"


def click(session, item, time=0.0, user=None):
    return Event(session, item, None, user, time, time)


def test_a_session_expires_after_its_last_event(monkeypatch):
    store = sessions.SessionStore(60, 1e6)
    for now, event in [(0, click("a", "x")), (1, click("b", "x")), (50, click("a", "y", user="ann"))]:
        monkeypatch.setattr(sessions.time, "monotonic", lambda now=now: now)
        store.add([event])
    monkeypatch.setattr(sessions.time, "monotonic", lambda: 100)
    assert store.look_up(["a", "b"]) == [(["x", "y"], "ann"), ([], None)]
    assert store.count() == 1


@pytest.mark.parametrize(("session_count", "id_length"), [(20_000, 5), (40, 1000)])
def test_sessions_keep_to_their_memory(session_count, id_length):
    store = sessions.SessionStore(60, 1e6)
    tracemalloc.start()
    for n in range(20_000):
        store.add([click(f"s{n * session_count // 20_000}", str(n).zfill(id_length), float(n))])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 0.6e6 < held < 1.2e6
    ((items, _),) = store.look_up([f"s{session_count - 1}"])
    assert (int(items[-1]), len(items)) == (19_999, min(sessions.MAX_CLICKS, 20_000 // session_count))


def test_what_arrives_together_is_done_together_and_a_stale_queue_refuses_more(monkeypatch):
    batches = []

    async def double(numbers):
        batches.append(numbers)
        return [2 // number * number**2 for number in numbers]

    async def use():
        submit = batching.Batcher(double, 3).submit
        assert await submit(1) == 2
        assert await asyncio.gather(*map(submit, [1, 2, 1, 2])) == [2, 4, 2, 4]
        with pytest.raises(ZeroDivisionError):
            await submit(0)
        monkeypatch.setattr(batching, "MAX_WAIT_SECONDS", -1)
        waiting = submit(1)
        with pytest.raises(Refusal, match="overloaded"):
            submit(2)
        assert await waiting == 2

    asyncio.run(use())
    assert batches == [[1], [1, 2, 1], [2], [0], [1]]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        f"Our products,,,\n\n{CLEAN},,,\n007,Café,Food,TRUE\n".encode(),
        "Availability,SKU,Name,Category\nin stock, 007 ,Café,Food\nout_of_stock,7,Tent,\n".encode(),
        "item_id,title,category,stock\n007,Café,Food,12\n7.0,Tent,,0\n".encode(),
        '{"id": "007", "title": "Café", "category": "Food", "available": true}\n'.encode()
        + b'{"id": 7, "title": "Tent", "available": false}',
    ],
)
def test_a_catalogue_as_people_save_it(content, tmp_path):
    (tmp_path / "catalogue").write_bytes(content)
    rows = [tuple(row.values()) for row in read_catalogue(tmp_path / "catalogue").to_pylist()]
    assert rows == [("007", "Café", "Food", True), ("7", "Tent", None, False)]


@pytest.mark.parametrize("writer", ["parquet", "xlsx"])
def test_a_catalogue_with_types(writer, tmp_path):
    frame, path = pd.DataFrame({"id": [7, 8], "available": [False, True]}), tmp_path / f"catalogue.{writer}"
    frame.to_parquet(path) if writer == "parquet" else frame.to_excel(path, index=False)
    assert read_catalogue(path).select(["item_id", "available"]).to_pydict() == {
        "item_id": ["7", "8"],
        "available": [False, True],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"thing,available\n1,true\n", "named id or item_id"),
        (b"id,on sale\n1,true\n2,false\n", "If 'on sale' is that, rename it"),
        (b"id,available\n1,true\n2,\n", "line 3: available '' is not true"),
        (b"id,available\n1,true\n,true\n", "line 3: id '' is not"),
        (b"id,available\n1,true\n1,false\n", "line 3: id '1' is listed both"),
        (b"id,title,available\n1,a,true\n2,a, b,false\n3,c,true\n", "line 3: 4"),
        (CLEAN.encode("cp1252"), "line 2: .* save the file as UTF-8"),
    ],
)
def test_a_doubtful_catalogue_is_refused_whole(content, message, tmp_path):
    (tmp_path / "catalogue.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_catalogue(tmp_path / "catalogue.csv")


@pytest.mark.parametrize(("listed_only", "expected"), [(False, 59), (True, 1)])
def test_items_that_are_not_listed(listed_only, expected, tmp_path):
    (tmp_path / "catalogue.csv").write_text("id,available\n001,no\n002,yes\nnew,yes\n")
    shop = Shop(publish_small_model(tmp_path / "m"), read_catalogue(tmp_path / "catalogue.csv"), listed_only)
    (found,) = shop.answer([Query(["001", "002"], k=100)])
    assert (found[0].item_id, len(found)) == ("002", expected)
