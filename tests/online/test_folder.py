"""What a model folder keeps: updates as patches, a promoted challenger, reports, and versions that expire."""

import shutil
from collections import Counter
from itertools import count

import pandas as pd
import pytest
from safetensors.torch import save

import nextclick
from nextclick.errors import UserError
from nextclick.online.options import OnlineOptions
from nextclick.online.writer import EventWriter
from nextclick.recommender import stored
from nextclick.recommender.contest import read_contest
from nextclick.recommender.folder import WEIGHTS, load_with
from nextclick.recommender.reports import store_report
from nextclick.recommender.versions import cards, read_card, read_current, read_item_table
from online_support import clicks_of, learner_of, post
from support import cycle_sessions, publish_small_model, sku, train_in_process, write_dataset


@pytest.fixture
def patching(monkeypatch):
    monkeypatch.setattr(stored, "SMALL_BYTES", 0)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """An update touches few of its rows."""
    folder = tmp_path_factory.mktemp("wide")
    train_in_process(write_dataset(folder / "data", cycle_sessions(3000, items=2000)), folder / "model", "item-knn")
    return folder / "model"


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.suffix == ".safetensors")


def test_updates_are_small_and_each_kept_version_opens_as_it_was(wide, tmp_path, patching, monkeypatch):
    monkeypatch.setattr(stored, "MOST_PATCHES", 4)
    folder, states = shutil.copytree(wide, tmp_path / "model"), {}
    learner, whole = learner_of(folder, keep_versions=2, new_item_sessions=1), bytes_in(folder)
    for number in range(12):
        post(learner, [[sku(number), f"new {number}", sku(500 + number)]], f"user {number}")
        learner.step()
        model = learner.state().recommender
        states[read_current(folder).version] = save(model.model.state_dict()), model.items.ids, model.users.ids
        if number == 3:
            assert bytes_in(folder) < 1.3 * whole
        if number == 6:
            nextclick.rollback(folder)
    kept = sorted(cards(folder))[1:]
    assert len(kept) <= 4
    for version in kept:
        model = nextclick.load(folder, version)
        assert (save(model.model.state_dict()), model.items.ids, model.users.ids) == states[version]
        assert read_item_table(folder, version).numbered_ids.to_pylist() == model.items.ids
    in_use = {part.path for version in kept for own in read_card(folder, version).parts.values() for part in own}
    assert {f"parts/{path.name}" for path in (folder / "parts").iterdir()} == {p for p in in_use if "parts/" in p}


def test_a_follower_reads_only_the_new_patch_and_a_damaged_one_is_named(wide, tmp_path, patching, monkeypatch):
    folder, cache, checked = shutil.copytree(wide, tmp_path / "model"), {}, []
    load_with(folder, None, cache)
    post(learner := learner_of(folder), [["001", "002"]])
    learner.step()
    checksum = stored._checksum
    monkeypatch.setattr(stored, "_checksum", lambda path: checked.append(path.parent.name) or checksum(path))
    assert load_with(folder, None, cache).version == 2
    assert set(checked) == {"parts"}
    patch = read_card(folder, 2).parts[WEIGHTS][1].path
    (folder / patch).write_bytes(b"cut")
    with pytest.raises(UserError, match=f"000002 is damaged: {patch} has changed"):
        load_with(folder, None, cache)


@pytest.mark.parametrize("is_patched", [False, True])
def test_a_crash_at_any_write_leaves_each_event_to_exactly_one_update(trained, tmp_path, monkeypatch, is_patched):
    monkeypatch.setattr(stored, "SMALL_BYTES", 0 if is_patched else 1 << 30)
    before, replace = sum(clicks_of(trained).values()), type(tmp_path).replace
    for surviving_writes in count():
        folder, writes = shutil.copytree(trained, tmp_path / str(surviving_writes)), count()

        def crashing(*arguments, writes=writes, last=surviving_writes):
            if next(writes) == last:
                raise KeyboardInterrupt
            return replace(*arguments)

        posted = post(learner_of(folder), cycle_sessions(20))
        with monkeypatch.context() as patch:
            patch.setattr(type(folder), "replace", crashing)
            try:
                learner_of(folder).step()
                break
            except KeyboardInterrupt:
                assert list(cards(folder)) == [1]
        for _ in range(2):
            learner_of(folder).step()
        assert (sum(clicks_of(folder).values()) - before, list(cards(folder))) == (posted, [1, 2])
        assert len(list((folder / "online").glob("*reservoir*"))) == 1
        assert len(list(folder.glob("parts/*weights*"))) == is_patched
    assert surviving_writes >= 5


@pytest.mark.parametrize("name", ["item-knn", "stamp"])
def test_a_promoted_model_without_a_catalogue_gets_the_main_models(tmp_path, name):
    ids = [*map(sku, range(60)), "unclicked"]
    products = pd.DataFrame({"item_id": ids, "title": ids, "available": [item != "011" for item in ids]})
    train_in_process(write_dataset(tmp_path / "data", cycle_sessions(), catalogue=products), tmp_path / "shop", "pop")
    assert "011" in dict(publish_small_model(tmp_path / "challenger", name).recommend(["010"]))
    nextclick.promote(tmp_path / "shop", tmp_path / "challenger")
    winner = nextclick.load(tmp_path / "shop")
    found = winner.recommend(["010"], fields=["title"])
    assert (winner.card.model, "011" in dict(found), winner.knows("unclicked")) == (name, False, True)
    assert [fields["title"] for fields in found.fields] == list(dict(found))


@pytest.mark.parametrize("ahead", ["main", "challenger"])
def test_no_event_is_lost_or_learned_twice_across_a_promotion_and_its_rollback(counting, tmp_path, patching, ahead):
    def gained():
        main.step()
        return dict(Counter(clicks_of(counting)) - Counter(before))

    before, other = clicks_of(counting), tmp_path / "challenger"
    publish_small_model(other, "pop")
    store_report(counting, 1, b"main")
    store_report(other, 1, b'<title>Version 1 on challenger</title><span id="version">1</span>')
    writer = EventWriter(counting, OnlineOptions(keep_events=1), other, background=False)
    assert writer.is_ready()
    main = learner_of(counting, new_item_sessions=2)
    challenger = learner_of(other, event_log=main.log.path, new_item_sessions=2)
    post(main, [["001"], ["waits"]])
    main.step()
    writer.prune()
    challenger.step()
    post(main, [["002"]])
    (main if ahead == "main" else challenger).step()
    status = writer.status()
    learned = {"main": status.events_learned, "challenger": status.challenger_learning.events_learned}
    assert learned == {"main": 2, "challenger": 2, ahead: 3}

    version = nextclick.promote(counting)
    post(main, [["003"], ["waits"]])
    assert gained() == {"001": 1, "002": 1, "003": 1, "waits": 2}
    report = f'<title>Version {version} on challenger</title><span id="version">{version}</span>'
    assert (nextclick.load(counting).card.model, (counting / "report.html").read_text()) == ("pop", report)
    assert read_contest(counting, other) == (False, 1)
    with pytest.raises(UserError, match="is over already"):
        nextclick.promote(counting)

    nextclick.rollback(counting, read_card(counting, version).previous)
    post(main, [["004"]])
    assert gained() == {"001": 1, "002": 1, "003": 1, "004": 1, "waits": 2}
    assert (nextclick.load(counting).card.model, (counting / "report.html").read_text()) == ("s-pop", "main")
    assert read_contest(counting, other) == (True, 1)


def test_the_main_model_can_win_until_the_challenger_is_trained_anew(counting, tmp_path):
    with pytest.raises(UserError, match="Name the challenger's folder"):
        nextclick.promote(counting)
    with pytest.raises(UserError, match="its own challenger"):
        nextclick.promote(counting, counting)
    publish_small_model(other := tmp_path / "challenger", "pop")
    assert (nextclick.promote(counting, other, winner="main"), list(cards(counting))) == (1, [1])
    publish_small_model(counting)
    assert not read_contest(counting, other).is_open
    publish_small_model(other, "pop")
    assert read_contest(counting, other).is_open


def test_old_trained_versions_expire_but_never_what_a_rollback_needs(counting, patching):
    learner = learner_of(counting)
    for _ in range(6):  # odd versions are trained, and each has one update
        post(learner, [["001"]])
        learner.step()
        publish_small_model(counting)
    assert (nextclick.expire(counting), list(cards(counting))) == ([], list(range(1, 14)))
    assert nextclick.expire(counting, days=0) == [1, 2, 3, 4]
    nextclick.rollback(counting, 6)
    assert nextclick.expire(counting, keep=1) == [7, 8, 9, 10]
    publish_small_model(counting)
    assert list(cards(counting)) == [5, 6, 14]
    assert nextclick.rollback(counting) == 6
    with pytest.raises(UserError, match=r"keep: .* greater than or equal to 1"):
        nextclick.expire(counting, keep=0)


def test_a_report_of_format_1_stays_with_its_version(tmp_path, request):
    folder = shutil.copytree(request.config.rootpath / "tests/fixtures/format-1/model", tmp_path / "model")
    (folder / "report.html").write_text("of version 15")
    nextclick.rollback(folder, 2)
    assert not (folder / "report.html").exists()
    nextclick.rollback(folder, 16)
    assert (folder / "report.html").read_text() == "of version 15"
