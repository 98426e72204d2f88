import json

import pytest

import nextclick
from nextclick.cli.output import print_replay
from nextclick.errors import UserError
from support import cycle_sessions, frame_of


def test_online_learning_follows_a_new_range_that_a_static_model_misses(local_ray, tmp_path, page, capsys):
    later = [[f"new {item}" for item in session] for session in cycle_sessions(400, seed=1, items=30)]
    log, model = frame_of(cycle_sessions(600) + later), "gag:dim=16:epochs=2"
    replay = nextclick.replay(log, tmp_path, model=model, strategies="all", chunks=4, seeds=2, progress=False)
    *learning, static = replay.tracks
    assert (static.strategy, static.by_chunk("hit_rate").tolist()) == ("static", [[0] * 4] * 2)
    assert static.by_chunk("examples")[0].sum() == sum(len(session) - 1 for session in later)
    for track in learning:
        assert track.by_chunk("hit_rate")[:, 0].tolist() == [0, 0]
        assert track.mean("hit_rate") > 0.7
    assert json.loads((tmp_path / "replay.json").read_text()) == replay.model_dump(mode="json")
    page.goto((tmp_path / "report.html").as_uri())
    names = ["full", "wass-uni", "fix-new", "ran-uni", "static"]
    assert page.locator("#results tbody th").all_inner_texts() == names
    assert page.evaluate("document.images[0].naturalWidth") > 500
    print_replay(replay)
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:6]] == names


def test_too_many_chunks_are_explained(local_ray, tmp_path):
    with pytest.raises(UserError, match="8 sessions are too few for 9 chunks"):
        nextclick.replay(frame_of(cycle_sessions(20)), tmp_path / "out", chunks=9, progress=False)
    assert list(tmp_path.iterdir()) == []
