"""Item-KNN: items that share sessions with the latest clicks."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from nextclick_models.contract import Range, SearchSpace, Settings, Size
from nextclick_models.graphs.items import TOGETHER, co_occurrences
from nextclick_models.neighbours import Neighbours
from nextclick_models.sessions import Arrays, Prefixes, Sessions, spread
from nextclick_models.tensors import padded
from nextclick_models.voting import Votes, VotingModel


class ItemKnnSettings(Settings, frozen=True):
    graph_neighbours: int = Field(256, ge=1, le=4096)
    shrinkage: float = Field(20.0, ge=0)
    max_clicks: int = Field(20, ge=1, le=1000)  # 1 gives the classic form, which reads the last click alone
    click_decay: float = Field(0.7, gt=0, le=1)


class ItemKnn(VotingModel[ItemKnnSettings]):
    """score(b) = Σ_t decay^age(t) · together(a_t, b) / (√(sessions(a_t) sessions(b)) + shrinkage)

    An item is together with itself in the sessions that repeat it.
    """

    settings_type = ItemKnnSettings
    search_space: ClassVar[SearchSpace] = {
        "shrinkage": Range(1.0, 100.0, log=True),
        "click_decay": Range(0.3, 1.0),
        "graph_neighbours": [64, 256, 1024],
    }

    sessions: Tensor  # [items]

    def __init__(self, settings: ItemKnnSettings) -> None:
        super().__init__(settings)
        self.graph = Neighbours(settings.graph_neighbours)
        self.register_buffer("sessions", torch.zeros(0))

    def grow(self, size: Size) -> None:
        super().grow(size)
        self.graph.grow(size.items)
        self.sessions = padded(self.sessions, size.items)

    def summariser(self) -> Callable[[Sessions], Arrays]:
        return partial(co_occurrences, limit=self.settings.graph_neighbours)

    def add_counts(self, summary: Arrays) -> None:
        super().add_counts(summary)
        self.graph.add_counts(summary)
        self.sessions[summary["items"].copy()] += torch.tensor(summary["sessions"], device=self.sessions.device)

    def votes(self, prefixes: Prefixes) -> Votes:
        settings, graph, sessions = self.settings, self.graph.arrays(), self.sessions.cpu().numpy()
        prefixes = prefixes.latest(settings.max_clicks)
        positions, owner = spread(prefixes.starts, prefixes.lengths)
        clicked, weights = prefixes.items[positions], settings.click_decay ** (prefixes.ends[owner] - 1 - positions)
        edges, click = spread(graph.offsets[clicked], graph.offsets[clicked + 1] - graph.offsets[clicked])
        found = graph.neighbours[edges]
        norms = np.sqrt(sessions[clicked][click] * sessions[found]) + settings.shrinkage
        return Votes(owner[click], found, weights[click] * graph.weights[edges, TOGETHER] / norms)
