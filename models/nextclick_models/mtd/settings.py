"""Settings of MTD."""

from typing import Literal

from pydantic import Field

from nextclick_models.neural import NeuralSettings


class MtdSettings(NeuralSettings, frozen=True):
    attention: Literal["product", "additive"] = "product"  # the authors' code, and the paper
    position_decay: float = Field(0.75, ge=0)

    graph_task: Literal["alternate", "summed"] = "alternate"  # likewise
    normalise_graph: bool = False  # the paper's D^-½ (A + I) D^-½
    graph_nodes: int = Field(128, ge=1)  # drawn for each step
    graph_weight: float = Field(0.1, gt=0)  # of the graph's loss, when summed
    graph_rounds: int = Field(1, ge=0)  # when alternating: the first rounds, which begin with the graph stage
    graph_steps: int = Field(200, ge=1)  # in each of those
    round_epochs: int = Field(1, ge=1)
