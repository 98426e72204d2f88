import pytest

from nextclick.cli.output import print_replay
from nextclick.experiments.replay import Chunk, Replay, Track
from nextclick.experiments.report import write_report, write_training_report
from nextclick.experiments.training_report import outcome_of
from nextclick.online.options import UpdateOptions
from nextclick.recommender.folder import rollback
from nextclick.recommender.reports import renumbered
from nextclick.training.phases import Job
from support import PHONE, cycle_sessions, overflow, train_in_process, write_dataset

LONG = "x" * 150


def test_each_version_has_its_report_and_a_loss_is_the_headline(tmp_path, page):
    sessions = [[f"<b>{LONG}{item}" for item in session] for session in cycle_sessions()]
    dataset, shop = write_dataset(tmp_path / "data", sessions), tmp_path / "shop"
    for name in "s-pop", "pop":
        write_training_report(shop, train_in_process(dataset, shop, name), Job(dataset, name, {}), f"{LONG}.csv")
    page.set_viewport_size(PHONE)
    page.goto((shop / "report.html").as_uri())
    assert page.inner_text("h1") == "Your model lost to a simple rule"
    assert "“people who viewed this viewed next” managed 100.00%" in page.inner_text(".lead")
    assert page.locator("#samples li").first.inner_text().startswith(f"<b>{LONG}")
    assert (page.title().split()[:2], overflow(page)) == (["Version", "2"], 0)
    assert page.locator("dt").all_inner_texts() == ["HR@20", "MRR@20", "NDCG@20", "Coverage@20"]
    rollback(shop)
    page.reload()
    assert page.title().split()[:2] == ["Version", "1"]
    page.set_content(renumbered((shop / "report.html").read_bytes(), 1, 7).decode())
    assert (page.title().split()[:2], page.inner_text("#version")) == (["Version", "7"], "7")


@pytest.mark.parametrize(
    ("hit_rate", "rank", "outcome"),
    [
        ((1, 2), (-1, 1), "better"),
        ((-1, 1), (-2, -1), "worse"),
        ((1, 2), (-2, -1), "mixed"),
        ((-1, 2), (0, 0), "level"),
    ],
)
def test_only_a_whole_interval_counts_as_a_lead(hit_rate, rank, outcome):
    assert outcome_of({"HR@20": hit_rate, "MRR@20": rank}) == outcome


def test_a_replay_leads_with_its_relative_gain_and_fits_a_terminal(tmp_path, capsys):
    tracks = [
        Track(strategy=strategy, runs=[[Chunk(examples=9, hit_rate=rate, reciprocal_rank=0.1)] * 24])
        for strategy, rate in {"full": 0.6, "wass-uni": 0.5, "fix-new": 0.5, "ran-uni": 0.5, "static": 0.4}.items()
    ]
    replay = Replay(
        data="news", fingerprint="f", model="gag", offline_examples=9, options=UpdateOptions(), tracks=tracks
    )
    write_report(tmp_path / "report.html", replay)
    assert "changes the hit rate by +50.0%, relative to" in (tmp_path / "report.html").read_text()
    print_replay(replay)
    lines = capsys.readouterr().out.splitlines()
    assert (max(map(len, lines)) <= 80, sum(line.startswith("Chunk ") for line in lines)) == (True, 24)
