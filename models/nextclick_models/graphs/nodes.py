"""The nodes that every session graph shares: one for each distinct item of each prefix."""

from dataclasses import dataclass

import numpy as np

from nextclick_models.sessions import Arrays, Ints, Prefixes, offsets_of


@dataclass(frozen=True)
class Nodes:
    """A batch of prefixes as one disjoint graph. A prefix's nodes are adjacent and sorted by item."""

    items: Ints  # [nodes]
    graph: Ints  # [nodes] the prefix of each node
    of_click: Ints  # [clicks] the node of each click
    click_graph: Ints  # [clicks]
    last_click: Ints  # [prefixes]

    @classmethod
    def of(cls, prefixes: Prefixes) -> "Nodes":
        items, owner = prefixes.flat_items()
        keys, of_click = np.unique(owner << 32 | items, return_inverse=True)
        return cls(keys & 0xFFFFFFFF, keys >> 32, of_click, owner, offsets_of(prefixes.lengths)[1:] - 1)

    def __len__(self) -> int:
        return len(self.items)

    def transitions(self) -> tuple[Ints, Ints]:
        """Sender and receiver of each pair of consecutive clicks, in time order."""
        within = self.click_graph[:-1] == self.click_graph[1:]
        return self.of_click[:-1][within], self.of_click[1:][within]

    def arrays(self) -> Arrays:
        return {"items": self.items, "graph": self.graph, "last": self.of_click[self.last_click]}
