"""Collaborative filtering on the graph of users and items. On a session log, each session is a user."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from nextclick_models.contract import Model, Range, SearchSpace, Size
from nextclick_models.counts import session_items
from nextclick_models.dgcn.propagation import Edges, combined, layers
from nextclick_models.dgcn.settings import DgcnSettings, LightGcnSettings
from nextclick_models.neural import unit
from nextclick_models.sessions import UNKNOWN, Arrays, Bools, Floats, Ints, Prefixes, Sessions, spread

_SESSION_CLICKS = 200  # the latest that are folded in
_HELD = -1e9  # the score of an item that the user has already


class _Propagated(NamedTuple):
    states: list[Tensor]  # the items' at each layer
    vectors: Tensor
    degrees: Tensor
    priors: Tensor


class DgcnHn(Model[DgcnSettings]):
    """A query is a node that is linked to its user's items and its prefix's, and that changes no item's state.

    For a known user with no prefix, that is exactly the user's own node.
    """

    settings_type = DgcnSettings
    search_space: ClassVar[SearchSpace] = {
        "dim": [64, 96, 128],
        "depth": [2, 3, 4],
        "cosine_scale": Range(6.0, 16.0),
        "popularity_weight": Range(0.3, 1.2),
        "learning_rate": Range(1e-3, 2e-2, log=True),
    }
    takes_unordered = True
    learns_online = False
    paper_recipe: ClassVar[dict[str, Any]] = {
        "dim": 64,
        "depth": 10,
        "item_deviation": 0.007,  # Xavier's, for some 40,000 rows
        "smoothing_steps": 0,
        "cosine_scale": None,
        "popularity_weight": 0.0,
        "loss": "bpr",
        "penalty": 1e-4,
        "epochs": 1000,
        "patience": 20,
        "schedule": "constant",
        "learning_rate": 1e-3,
    }

    table: Tensor  # [items, dim]
    node_table: Tensor  # [users or sessions, dim]
    pairs: Tensor  # node << 32 | item, sorted

    def __init__(self, settings: DgcnSettings) -> None:
        super().__init__(settings)
        self.register_buffer("table", torch.zeros(0, settings.dim))
        self.register_buffer("node_table", torch.zeros(0, settings.dim))
        self.register_buffer("pairs", torch.zeros(0, dtype=torch.int64))
        self._propagated: _Propagated | None = None

    @property
    def _of_users(self) -> bool:
        return self.settings.nodes == "users"

    def grow(self, size: Size) -> None:
        super().grow(size)
        self.table = self._extended(self.table, size.items)
        if self._of_users:
            self.node_table = self._extended(self.node_table, size.users)

    def summariser(self) -> Callable[[Sessions], Arrays]:
        return session_items

    def absorb(self, summary: Arrays) -> None:
        super().absorb(summary)
        nodes = summary["users"]
        if not self._of_users:
            nodes = len(self.node_table) + np.arange(len(nodes))
            self.node_table = self._extended(self.node_table, nodes[-1] + 1)
        nodes = nodes[summary["pair_sessions"]]
        pairs = torch.from_numpy((nodes << 32 | summary["pair_items"])[nodes != UNKNOWN])
        self.pairs = torch.cat([self.pairs, pairs.to(self.pairs.device)]).unique()

    def train(self, mode: bool = True) -> Self:
        self._propagated = None
        return super().train(mode)

    def edges(self, normalisation: str | None = None) -> Edges:
        """Of the whole graph, in which items come first and the other nodes after them."""
        nodes, items = (self.pairs >> 32) + self.item_count, self.pairs & 0xFFFFFFFF
        degrees = torch.bincount(torch.cat([items, nodes]), minlength=self.item_count + len(self.node_table))
        return Edges(
            degrees,
            torch.cat([nodes[items.argsort(stable=True)], items]),
            degrees,
            normalisation or self.settings.normalisation,
        )

    def as_vectors(self, rows: Tensor) -> Tensor:
        scale = self.settings.cosine_scale
        return rows if scale is None else unit(rows) * scale**0.5

    def priors(self) -> Tensor:
        return self.settings.popularity_weight * self.clicks.clamp(min=1).log()

    def smooth(self) -> None:
        """Turn random embeddings towards the graph's leading eigenvectors, which gradient steps would find slowly."""
        embeddings, edges = torch.cat([self.table, self.node_table]), self.edges("symmetric")
        if not self.settings.smoothing_steps or self.item_count < 2 * self.settings.dim:
            return  # so few items have too few eigenvectors to leave out
        for _ in range(self.settings.smoothing_steps):
            for _ in range(2):
                embeddings = embeddings + edges.sums(embeddings)[0]
            embeddings = torch.linalg.qr(embeddings).Q.contiguous()
        embeddings = unit(embeddings) * self.settings.item_deviation * self.settings.dim**0.5
        self.table, self.node_table = (
            part.clone() for part in embeddings.split([self.item_count, len(self.node_table)])
        )

    def can_answer(self, prefixes: Prefixes) -> Bools:
        return (prefixes.lengths > 0) | ((prefixes.users != UNKNOWN) & self._of_users)

    @torch.inference_mode()
    def scores(self, prefixes: Prefixes, among: Ints | None = None) -> Floats:
        whole, device = self._ready(), self.table.device
        users = prefixes.users if self._of_users else np.full(len(prefixes), UNKNOWN)
        held, holder = self._items_of(users)
        clicked, clicker = prefixes.latest(_SESSION_CLICKS).flat_items()
        links = torch.from_numpy(np.unique(np.r_[holder << 32 | held, clicker << 32 | clicked])).to(device)
        degrees = torch.bincount(links >> 32, minlength=len(prefixes))
        edges = Edges(degrees, links & 0xFFFFFFFF, whole.degrees, self.settings.normalisation)
        start = self.table.new_zeros(len(prefixes), self.settings.dim)
        start[users != UNKNOWN] = self.node_table[users[users != UNKNOWN]]
        states = list(layers(start, edges, self.settings, whole.states))
        scores = (
            torch.addmm(whole.priors, self.as_vectors(combined(states, self.settings)), whole.vectors.T).cpu().numpy()
        )
        scores[holder, held] = _HELD
        return scores if among is None else scores[:, among]

    def _items_of(self, users: Ints) -> tuple[Ints, Ints]:
        pairs = self.pairs.cpu().numpy()
        starts, ends = np.searchsorted(pairs, users << 32), np.searchsorted(pairs, (users + 1) << 32)
        places, owner = spread(starts, ends - starts)
        return pairs[places] & 0xFFFFFFFF, owner

    def _ready(self) -> _Propagated:
        if self._propagated is None:
            whole = layers(torch.cat([self.table, self.node_table]), self.edges(), self.settings)
            states = [state[: self.item_count].clone() for state in whole]
            degrees = torch.bincount(self.pairs & 0xFFFFFFFF, minlength=self.item_count)
            self._propagated = _Propagated(
                states, self.as_vectors(combined(states, self.settings)), degrees, self.priors()
            )
        return self._propagated

    def _extended(self, table: Tensor, rows: int) -> Tensor:
        fresh = torch.randn(rows - len(table), self.settings.dim) * self.settings.item_deviation
        return torch.cat([table, fresh.to(table.device)])


class LightGcn(DgcnHn):
    """He et al., "LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation"."""

    settings_type = LightGcnSettings
    paper_recipe: ClassVar[dict[str, Any]] = DgcnHn.paper_recipe | {"depth": 3, "item_deviation": 0.1}
