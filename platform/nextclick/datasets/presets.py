"""The preprocessing behind published splits, as options."""

from datetime import timedelta
from typing import Any, NamedTuple

from nextclick.datasets.options import Preset


class PresetOptions(NamedTuple):
    split: dict[str, Any]
    log: dict[str, Any]
    columns: dict[str, Any]  # of the raw file, for when it has no header


_SR_GNN = {"min_session_clicks": 2, "min_support": 5, "known_test_items": True}
_LESSR = _SR_GNN | {"collapse_repeats": True, "first_clicks": 20, "until_stable": True, "test_share": 0.2}
_GAG = {"min_session_clicks": 2, "max_session_clicks": 20, "test_share": 0.4}

_YOOCHOOSE = {"session_column": "1", "time_column": "2", "item_column": "3"}
_GOWALLA = {"user_column": "1", "time_column": "2", "item_column": "5"}
_LASTFM = {"user_column": "1", "time_column": "2", "item_column": "3", "max_bad_share": 0.1}  # artist ids may be empty

_DAY_GAP, _NIGHT_GAP = {"session_gap": timedelta(hours=24)}, {"session_gap": timedelta(hours=8)}

PRESETS: dict[Preset, PresetOptions] = {
    "diginetica": PresetOptions(_SR_GNN | {"test_days": 7, "whole_days": True}, {}, {}),
    "yoochoose64": PresetOptions(_SR_GNN | {"test_days": 1, "latest_fraction": 1 / 64}, {}, _YOOCHOOSE),
    "yoochoose4": PresetOptions(_SR_GNN | {"test_days": 1, "latest_fraction": 1 / 4}, {}, _YOOCHOOSE),
    "gowalla": PresetOptions(_LESSR | {"top_items": 30_000}, _DAY_GAP, _GOWALLA),
    "lastfm": PresetOptions(_LESSR | {"top_items": 40_000}, _NIGHT_GAP, _LASTFM),
    "gowalla-gag": PresetOptions(_GAG | {"top_items": 30_000}, _DAY_GAP, _GOWALLA),
    "lastfm-gag": PresetOptions(_GAG | {"top_items": 10_000}, _NIGHT_GAP, _LASTFM),
}
