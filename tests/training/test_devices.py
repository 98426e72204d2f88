"""What a GPU needs. The tests that are marked run only where there is one."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from nextclick.training.devices import prefetched
from nextclick.training.options import JobOptions
from nextclick.training.phases import Job, Training
from nextclick_models.mtd.model import Mtd
from nextclick_models.neural import NeuralModel
from nextclick_models.registry import MODELS, model_type
from nextclick_models.training.spec import LoopSettings
from nextclick_models.training.trainer import Trainer
from nextclick_models.training.workers import WorkerGroup
from support import cycle_sessions, small_settings, write_dataset

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
NEURAL = [name for name in MODELS if issubclass(model_type(name), NeuralModel)]
LEARNED = [name for name in MODELS if issubclass(model_type(name).settings_type, LoopSettings)]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(
        tmp_path_factory.mktemp("devices") / "data", cycle_sessions(), [f"u{n % 7}" for n in range(600)]
    )


class HostReads(TorchDispatchMode):
    """Notes the operations whose result the host must wait for, since a value or a shape depends on the data."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if operation is torch.ops.aten.index.Tensor:
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        if waits:
            self.found.add(str(operation))
        return operation(*arguments, **named or {})


def test_host_reads_are_noticed():
    with HostReads() as reads:
        float(torch.ones(3)[torch.ones(3) > 0].sum())
    assert len(reads.found) == 2


@pytest.mark.parametrize(
    ("name", "changes"),
    [*((name, {}) for name in LEARNED), ("gru", {"loss": "full"}), ("mtd", {"graph_task": "summed"})],
)
def test_no_step_reads_a_tensor_on_the_host(dataset, name, changes, monkeypatch):
    reads, step, draw = HostReads(), Trainer.step, Mtd.draw_neighbourhoods

    def watched(*arguments):
        with reads:
            return step(*arguments)

    def on_the_host(model):
        with torch.utils._python_dispatch._disable_current_modes():
            return draw(model)

    monkeypatch.setattr(Trainer, "step", watched)
    monkeypatch.setattr(Mtd, "draw_neighbourhoods", on_the_host)
    settings = small_settings(name, epochs=1, min_steps=2, **changes)
    assert Training(Job(dataset, name, settings, JobOptions(refit=False))).complete().epochs
    assert reads.found == set()


def test_prefetching_keeps_order_and_passes_errors_on():
    def values():
        yield from range(9)
        raise OSError("gone")

    ahead = prefetched(values(), torch.device("cpu"))
    assert [next(ahead) for _ in range(9)] == list(range(9))
    with pytest.raises(OSError, match="gone"):
        next(ahead)


@needs_gpu
@pytest.mark.parametrize("name", NEURAL)
@pytest.mark.parametrize(("mixed_precision", "tolerance"), [(False, 0.01), (True, 0.05)])
def test_a_gpu_takes_the_steps_of_a_cpu(dataset, name, mixed_precision, tolerance):
    fields = model_type(name).settings_type.model_fields
    without_chance = {field: 0 for field in fields if field.endswith("dropout") or field == "graph_rounds"}

    def first_loss(device, mixed):
        settings = small_settings(name, epochs=1, mixed_precision=mixed, **without_chance)
        job = Job(dataset, name, settings, JobOptions(refit=False))
        return Training(job, WorkerGroup(device=torch.device(device))).complete().epochs[0].loss

    assert first_loss("cuda", mixed_precision) == pytest.approx(first_loss("cpu", False), rel=tolerance)


@needs_gpu
@pytest.mark.parametrize("name", LEARNED)
def test_a_gpu_learns_as_well_as_a_cpu_and_never_waits_in_a_step(dataset, name, monkeypatch):
    job, step = Job(dataset, name, small_settings(name)), Trainer.step
    cpu = Training(job).complete()

    def watched(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            return step(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "step", watched)
    gpu = Training(job, WorkerGroup(device=torch.device("cuda"))).complete()
    assert gpu.test.metrics["HR@20"] == pytest.approx(cpu.test.metrics["HR@20"], abs=0.05)
