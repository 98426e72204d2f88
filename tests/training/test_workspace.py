from dataclasses import replace

import pytest

from nextclick.errors import UserError
from nextclick.training.options import JobOptions
from nextclick.training.phases import Job
from nextclick.training.workspace import workspace
from support import cycle_sessions, write_dataset


@pytest.fixture
def interrupted(tmp_path):
    job = Job(write_dataset(tmp_path / "data", cycle_sessions(20)), "lessr", {"dim": 8})
    with pytest.raises(KeyboardInterrupt), workspace(tmp_path / "m", resume=False) as space:
        space.begin(job)
        space.checkpoint.write_text("epoch 3")
        raise KeyboardInterrupt
    return tmp_path / "m", job


def test_only_the_same_job_resumes_and_a_refusal_keeps_the_checkpoint(interrupted):
    out, job = interrupted
    with pytest.raises(UserError, match="differs in seed, dim"), workspace(out, resume=True) as space:
        space.begin(replace(job, options=JobOptions(seed=1), settings={"dim": 9}))
    with workspace(out, resume=True) as space:
        space.begin(job)
        assert space.checkpoint.read_text() == "epoch 3"
    assert list(out.iterdir()) == []


def test_nothing_is_resumed_unasked(interrupted):
    out, job = interrupted
    with workspace(out, resume=False) as space:
        space.begin(job)
        assert not space.checkpoint.exists()


def test_what_a_crash_leaves_does_not_make_a_folder_foreign(tmp_path):
    for name in ".lock", ".probe.0123abcd", ".current.json.0123abcd":
        (tmp_path / name).touch()
    with workspace(tmp_path, resume=False) as space:
        assert space.scratch.is_dir()
    (tmp_path / ".profile").touch()
    with pytest.raises(UserError, match="not a model folder"), workspace(tmp_path, resume=False):
        pass


def test_two_runs_cannot_share_a_folder(tmp_path):
    with workspace(tmp_path, resume=False) as space:
        with pytest.raises(UserError, match="Another run"), workspace(tmp_path, resume=False):
            pass
        assert space.scratch.is_dir()
