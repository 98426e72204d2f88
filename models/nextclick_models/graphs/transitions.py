"""Session graphs with an edge for each distinct transition."""

import numpy as np

from nextclick_models.graphs.chains import pack
from nextclick_models.graphs.nodes import Nodes
from nextclick_models.sessions import Arrays, Prefixes, offsets_of


def transition_graph(prefixes: Prefixes) -> Arrays:
    """SR-GNN's: unweighted edges, and the way back from nodes to clicks."""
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


def packed_transition_graph(prefixes: Prefixes) -> Arrays:
    """GCRNN's: the same, with the clicks in the order in which a GRU reads them."""
    graph = transition_graph(prefixes)
    places, step_sizes = pack(prefixes.lengths)
    order = np.empty_like(places)
    order[places] = np.arange(len(places))
    return {key: graph[key] for key in ("items", "senders", "receivers")} | {
        "click_node": graph["click_node"][order],
        "click_graph": graph["click_graph"][order],
        "last_click": places[offsets_of(prefixes.lengths)[1:] - 1],
        "step_sizes": step_sizes,
    }


def attributed_graph(prefixes: Prefixes) -> Arrays:
    """GAG's: edges weighted by their counts, a loop of weight 1 on each node that has none, and the user.

    j -> i weighs count / (transitions into i) for i, and count / (transitions out of j) for j. Both are divided by
    √(edges into i · edges out of j). User 0 is anyone whom the model does not know.
    """
    nodes = Nodes.of(prefixes)
    every_sender, every_receiver = nodes.transitions()
    edges, counts = np.unique(every_sender << 32 | every_receiver, return_counts=True)
    senders, receivers = edges >> 32, edges & 0xFFFFFFFF
    shares = [counts / np.bincount(every)[own] for every, own in ((every_receiver, receivers), (every_sender, senders))]
    loops = np.setdiff1d(np.arange(len(nodes)), senders[senders == receivers], assume_unique=True)
    senders, receivers = np.r_[senders, loops], np.r_[receivers, loops]
    scale = (np.bincount(receivers)[receivers] * np.bincount(senders)[senders]) ** -0.5
    incoming, outgoing = ((np.r_[share, np.ones(len(loops))] * scale).astype(np.float32) for share in shares)
    return nodes.arrays() | {
        "senders": senders,
        "receivers": receivers,
        "incoming_weights": incoming,
        "outgoing_weights": outgoing,
        "node_clicks": np.bincount(nodes.of_click),
        "users": prefixes.users + 1,
    }
