from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nextclick_models.graphs.lossless import lessr_graphs
from nextclick_models.graphs.transitions import transition_graph
from nextclick_models.graphs.windows import click_windows
from nextclick_models.sessions import UNKNOWN, Prefixes, Sessions

batches = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=12), min_size=1, max_size=5)
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def incoming_edges(graph):
    edges, senders = {node: [] for node in range(len(graph["items"]))}, iter(graph["senders"])
    for size in graph["step_sizes"]:
        for receiver in graph["receivers"][:size]:
            edges[receiver].append(next(senders))
    return edges


def labelled(graph, sources, targets):
    items, owner = graph["items"], graph["graph"]
    assert (owner[sources] == owner[targets]).all()
    return sorted(zip(owner[sources], items[sources], items[targets], strict=True))


@seeded
@given(batches)
def test_a_session_can_be_rebuilt_from_its_multigraph(sessions):
    graph = lessr_graphs(Prefixes.of(sessions))
    edges = incoming_edges(graph)
    for session, last in zip(sessions, graph["last"], strict=True):
        path = [last]
        while edges[path[-1]]:
            path.append(edges[path[-1]].pop())
        assert graph["items"][path[::-1]].tolist() == session
    assert not any(edges.values())


@seeded
@given(batches)
def test_shortcuts_join_each_item_to_itself_and_all_later_ones(sessions):
    graph = lessr_graphs(Prefixes.of(sessions))
    expected = {(n, a, b) for n, clicks in enumerate(sessions) for at, a in enumerate(clicks) for b in clicks[at:]}
    assert labelled(graph, graph["shortcut_sources"], graph["shortcut_targets"]) == sorted(expected)


@seeded
@given(batches)
def test_the_transition_graph_has_each_distinct_transition_once(sessions):
    graph = transition_graph(Prefixes.of(sessions))
    expected = {(n, a, b) for n, clicks in enumerate(sessions) for a, b in pairwise(clicks)}
    assert labelled(graph, graph["senders"], graph["receivers"]) == sorted(expected)
    assert graph["items"][graph["click_node"]].tolist() == [item for clicks in sessions for item in clicks]


def test_shuffling_hides_the_order_that_tells_the_papers_two_sessions_apart():
    def edges(session, shuffle):
        return incoming_edges(lessr_graphs(Prefixes.of([session]), shuffle))

    first, second = [1, 2, 3, 3, 2, 2, 4], [1, 2, 2, 3, 3, 2, 4]
    assert edges(first, False) != edges(second, False)
    assert edges(first, True) == edges(second, True)
    assert {n: sorted(e) for n, e in edges(first, True).items()} == {
        n: sorted(e) for n, e in edges(first, False).items()
    }


def test_windows_hold_each_click_once():
    prefixes, _ = Sessions.of([[7, 8, 9, 5], [4, 3]]).examples()
    windows = click_windows(prefixes)
    assert windows["items"].tolist() == [7, 8, 9, 4]
    assert windows["items"][windows["pair_click"]].tolist() == [7, 7, 8, 7, 8, 9, 4]
    assert windows["pair_age"].tolist() == [0, 1, 0, 2, 1, 0, 0]


def test_examples_keep_unknown_targets_and_drop_unknown_clicks_from_prefixes():
    prefixes, targets = Sessions.of([[UNKNOWN, 1, UNKNOWN, 2], [9], [3, 4]]).examples()
    assert [prefixes.items[a:b].tolist() for a, b in np.c_[prefixes.starts, prefixes.ends]] == [[], [1], [1], [3]]
    assert targets.tolist() == [1, UNKNOWN, 2, 4]
