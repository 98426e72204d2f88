"""SR-GNN's session graph."""

import numpy as np

from nextclick_models.graphs.nodes import Nodes
from nextclick_models.sessions import Arrays, Prefixes


def transition_graph(prefixes: Prefixes) -> Arrays:
    """One unweighted edge for each distinct transition, and the way back from nodes to clicks."""
    nodes = Nodes.of(prefixes)
    senders, receivers = nodes.transitions()
    edges = np.unique(senders << 32 | receivers)
    return nodes.arrays() | {
        "senders": edges >> 32,
        "receivers": edges & 0xFFFFFFFF,
        "click_node": nodes.of_click,
        "click_graph": nodes.click_graph,
        "click_age": nodes.last_click[nodes.click_graph] - np.arange(len(nodes.of_click)),
    }
