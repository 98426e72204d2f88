"""Raw and odd logs, from the file to a model's answer."""

import pandas as pd
import pytest

import nextclick
from nextclick.errors import UserError
from support import cycle_sessions, frame_of, small_settings, train_in_process

BRIEF = {"dim": 16, "epochs": 1, "warm_epochs": 1, "ranker_epochs": 1, "ranker_examples": 2000}


def trained(log, folder, settings=BRIEF, **options):
    return train_in_process(nextclick.prepare(log, folder / "dataset", **options), folder / "m", "two-stage", settings)


@pytest.mark.parametrize(
    ("file", "options", "items"),
    [
        ("diginetica-train-item-views.csv", {}, 7139),
        ("yoochoose-100k.tsv", {}, 2933),
        ("gowalla-checkins.txt", {"user_column": 1, "time_column": 2, "item_column": 5}, 6541),
        ("otto.jsonl", {}, 510),
    ],
)
def test_each_raw_log_trains(local_ray, real_data, tmp_path, file, options, items):
    model = trained(real_data / "raw" / file, tmp_path, **options)
    answer = model.recommend(model.items.ids[:2])
    assert (len(model.items), len(answer), answer.fallback) == (items, 20, False)


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("", "{session},{iso},{item},0", {"session_column": 1, "time_column": 2, "item_column": 3}),
        ("timestamp,visitorid,event,itemid,transactionid", "{milliseconds},{session},view,{item},", {}),
        ("", 'u{session}\t{iso}\t\t{item}\t\t12" mix', {"user_column": 1, "time_column": 2, "item_column": 4}),
        ("user_id:token\titem_id:token\ttimestamp:float", "{session}\t{item}\t{milliseconds}.0", {}),
    ],
    ids=["yoochoose", "retailrocket", "lastfm", "recbole"],
)
def test_each_known_layout_trains(local_ray, tmp_path, header, row, options):
    clicks = frame_of(cycle_sessions(300))
    times = pd.date_range("2026-01-01", periods=len(clicks), freq="min")
    clicks = clicks.assign(iso=times.strftime("%FT%T.000Z"), milliseconds=times.as_unit("ms").astype(int))
    (tmp_path / "log").write_text("\n".join([header, *(row.format(**click) for click in clicks.to_dict("records"))]))
    model = trained(tmp_path / "log", tmp_path, small_settings("two-stage"), **options)
    assert model.recommend(["009", "010"], 1)[0].item_id == "011"


def test_one_item(local_ray, tmp_path):
    model = trained(frame_of(["aaa"] * 20), tmp_path)
    assert [item for item, _ in model.recommend(["a"], scenario="next-click")] == ["a"]
    assert model.recommend(["a"]) == []


def test_equal_times_and_a_crawler(local_ray, tmp_path):
    crawler = [f"{number * 7 % 60:03d}" for number in range(100_000)]
    # Ties that are sorted by id would be shuffled, since that order says nothing.
    scrambled = {f"{number:03d}": f"{number * 23 % 60:03d}" for number in range(60)}
    sessions = [[scrambled[item] for item in session] for session in cycle_sessions(3000)]
    model = trained(frame_of([*sessions[:99], crawler, *sessions[99:]]).assign(timestamp=1767225600), tmp_path)
    assert model.recommend([scrambled["009"], scrambled["010"]], 1)[0].item_id == scrambled["011"]
    assert len(model.recommend(crawler)) == 20


@pytest.mark.parametrize(("sessions", "message"), [([], "has no rows"), (["a", "b"], "no sessions of two or more")])
def test_nothing_to_learn_is_explained(local_ray, tmp_path, sessions, message):
    with pytest.raises(UserError, match=message):
        nextclick.train(frame_of(sessions), tmp_path / "m", progress=False)
    assert not (tmp_path / "m").exists()
