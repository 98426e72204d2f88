"""Real Gloo workers, without Ray."""

import pytest
import torch
from torch import distributed, multiprocessing

from nextclick.training.options import JobOptions
from nextclick.training.phases import Job, Training
from nextclick_models.training.workers import WorkerGroup
from support import cycle_sessions, small_settings, write_dataset

SHORT = {"epochs": 1, "min_steps": 6}
ONE_STEP = {"dropout": 0, "epochs": 1, "min_steps": 1, "batch_size": 2000}
JOBS = {
    "sampled": ("lessr", small_settings("lessr", **SHORT)),
    "two-stage": ("two-stage", small_settings("two-stage", **SHORT)),
    **{name: (name, small_settings(name, **SHORT)) for name in ("gcrnn", "narm", "stamp", "gru")},
    "uneven shares": ("lessr", small_settings("lessr", batch_size=3, layers="E", **SHORT)),
    "users": ("gag", small_settings("gag", **SHORT)),
    "alternating": ("mtd", small_settings("mtd", graph_task="alternate", graph_steps=3, **SHORT)),
    "summed": ("mtd", small_settings("mtd", graph_task="summed", **SHORT)),
    "whole graph": ("dgcn-hn", {"epochs": 1, "warm_epochs": 1}),
    "one full step": ("sr-gnn", small_settings("sr-gnn", loss="full", **ONE_STEP)),
    "one sampled step": ("sr-gnn", small_settings("sr-gnn", **ONE_STEP)),
}


def work(rank, dataset, folder):
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    workers = WorkerGroup.joined(torch.device("cpu"))
    for label, (name, settings) in JOBS.items():
        training = Training(Job(dataset, name, settings, JobOptions(refit="step" not in label)), workers)
        training.complete()
        torch.save(training.model.state_dict(), folder / f"{label}-{rank}")
    distributed.destroy_process_group()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    sessions = [session[:3] for session in cycle_sessions(200) if len(session) > 2]  # so that batches split evenly
    dataset = write_dataset(folder / "data", sessions, [f"u{n % 7}" for n in range(len(sessions))])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        context = multiprocessing.get_context("spawn")
        program = f"import runpy; runpy.run_path({__file__!r})['work'](rank, dataset, folder)"
        scopes = [{"rank": rank, "dataset": dataset, "folder": folder} for rank in range(2)]
        workers = [context.Process(target=exec, args=(program, scope), daemon=True) for scope in scopes]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(300)
    assert [worker.exitcode for worker in workers] == [0, 0]
    return dataset, {label: [torch.load(folder / f"{label}-{rank}") for rank in range(2)] for label in JOBS}


@pytest.mark.parametrize("label", JOBS)
def test_all_workers_end_with_the_same_model(trained, label):
    torch.testing.assert_close(*trained[1][label], rtol=0, atol=0)


@pytest.mark.parametrize("label", ["one full step", "one sampled step"])
def test_two_workers_take_the_step_that_one_would(trained, label):
    alone, together = Training(Job(trained[0], *JOBS[label], JobOptions(refit=False))), trained[1][label][0]
    alone.complete()
    for name, tolerance in ("item_embedding.weight", 1e-4), ("item_embedding.squared_gradients", 0):
        torch.testing.assert_close(together[name], alone.model.get_buffer(name), rtol=1e-2, atol=tolerance)
