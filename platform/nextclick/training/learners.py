"""One gradient step, whatever the loss."""

from torch import Tensor, nn
from torch.optim import Optimizer

from nextclick.training.team import Team
from nextclick_models.contract import padded
from nextclick_models.neural import Batch


class Learner:
    """Trains `module` with `optimiser`. A subclass says what the loss is."""

    def __init__(self, module: nn.Module, optimiser: Optimizer, team: Team) -> None:
        self.module = module
        self.parallel = team.parallel(module)
        self.optimiser = optimiser
        self.team = team
        self.weight = 1.0  # of a batch's loss
        self.rates = [group["lr"] for group in optimiser.param_groups]

    def discount(self, share: float) -> None:
        """For batches of this share of the usual size. Adam ignores a loss's scale, so its rate falls instead."""
        self.weight, self.rates = share, [rate * share**0.5 for rate in self.rates]

    def begin(self, epoch: int) -> None:
        """Called before each epoch, counted from 0."""

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def step(self, batch: Batch, rate: float) -> Tensor:
        """Learn from a batch, at this share of the learning rates."""
        loss = self.loss(batch)
        (loss if self.weight == 1 else loss * self.weight).backward()
        self.update(rate)
        return loss.detach()

    def update(self, rate: float) -> None:
        for group, full_rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = full_rate * rate
        self.optimiser.step()
        self.optimiser.zero_grad()

    def weights(self) -> dict[str, Tensor]:
        """Views of everything that steps change in the model."""
        return self.module.state_dict()

    def agree(self) -> None:
        """Make all workers' models equal. Each has BatchNorm statistics of its own, and GPUs add in no fixed order."""
        for buffer in self.module.buffers():
            if buffer.is_floating_point():
                self.team.average(buffer)
        for weight in self.weights().values():
            if weight.numel():
                self.team.follow_leader(weight)

    def moments(self) -> dict[str, Tensor]:
        states = self.optimiser.state_dict()["state"]
        return {f"{index}.{name}": value for index, state in states.items() for name, value in state.items()}

    def restore_moments(self, moments: dict[str, Tensor]) -> None:
        states: dict[int, dict[str, Tensor]] = {}
        parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        for key, value in moments.items():  # a table may have grown since
            index, name = key.split(".")
            states.setdefault(int(index), {})[name] = (
                padded(value, len(parameters[int(index)])) if value.dim() else value
            )
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": states})
