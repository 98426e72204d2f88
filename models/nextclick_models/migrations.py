"""Weights and optimiser moments of format 1 -> today's. The names here are that format's, and never change.

Each is recognised by its keys, not by a version number: an online update may carry older moments into a new version.
"""

from collections.abc import Collection, Mapping, Sequence

from torch import Tensor

from nextclick_models.columns import encode_names

_MOVED = {
    "table": "item_embedding.weight",
    "squared_gradients": "item_embedding.squared_gradients",
    "user_table": "user_embedding.weight",
    "user_squared_gradients": "user_embedding.squared_gradients",
    "node_table": "node_embedding.weight",
}

_CHANNELS = "forward backward later together recent_forward recent_together"
_FADING_CLICKS = "clicks_shortest clicks_short clicks_long clicks_longest"
_SURROUNDINGS = """near_cosine far_cosine row_length training_effort
    similar_clicks similar_repeat_rate similar_immediate_repeat_rate similar_exit_rate"""
_ITEM_FEATURES = f"{_FADING_CLICKS} clicks repeat_rate immediate_repeat_rate exit_rate {_SURROUNDINGS}"


def _each(prefixes: str, names: str) -> str:
    return " ".join(f"{prefix}_{name}" for prefix in prefixes.split() for name in names.split())


_FEATURES = f"""first_score query_score place length spread
    last_cosine previous_cosine best_cosine mean_cosine coherence
    is_last is_previous is_first freshness decayed_count session_count followed_last distinct last_count last_repeated
    stutters returns first_age
    {_each("last_edge previous_edge session_edge", f"{_CHANNELS} cosine")}
    links plain_link from_session to_session forward_share second_hop
    {_each("item last_item", _ITEM_FEATURES)}
    history_count history_cosine history_length"""

# Format 1 stored these columns by position alone.
_COLUMN_NAMES = {
    "graph.channel_names.encoded": _CHANNELS,
    "statistic_names.encoded": f"{_FADING_CLICKS} sessions repeats immediate_repeats exits",
    "surrounding_names.encoded": _SURROUNDINGS,
    "ranker.feature_names.encoded": _FEATURES,
}


def upgrade_weights(state: Mapping[str, Tensor], expected: Collection[str]) -> dict[str, Tensor]:
    """`expected` are the keys of the model that will load the result."""
    moved = {old: new for old, new in _MOVED.items() if old not in expected}
    names = {key: encode_names(text.split()) for key, text in _COLUMN_NAMES.items() if key in expected}
    return names | {moved.get(key, key): value for key, value in state.items()}


def upgrade_moments(moments: Mapping[str, Tensor], parameters: Sequence[str]) -> dict[str, Tensor]:
    """Format 1 numbered the parameters in the optimiser's order. Leave any newer ones out of `parameters`."""
    upgraded = {}
    for key, value in moments.items():
        parameter, _, moment = key.rpartition(".")
        upgraded[f"{parameters[int(parameter)]}.{moment}" if parameter.isdigit() else key] = value
    return upgraded
