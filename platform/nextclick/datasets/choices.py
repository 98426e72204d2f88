"""A user's options -> how to read and split the log. Mistakes are found before Ray takes its seconds to start."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nextclick.datasets.folder import Dataset
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.presets import PRESETS
from nextclick.errors import UserError, parsed
from nextclick.logs.options import NO_COLUMN, LogOptions
from nextclick.logs.sources import Source, check_source, lacks_header
from nextclick.storage.paths import Remote, locate

_WITHOUT_ORDER = dict.fromkeys(["session_column", "time_column", "offset_column"], NO_COLUMN)


def already_prepared(source: Source, test: Source | None, options: Mapping[str, Any]) -> Dataset | None:
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if not isinstance(source, str | Path | Remote) or not Dataset.exists(locate(source)):
        return None
    if given := [*options, *["test"] * (test is not None)]:
        raise UserError(f"{source} is already prepared, so {', '.join(given)} would have no effect. Prepare it again.")
    return Dataset.open(locate(source))


def choose(
    source: Source, test: Source | None, options: Mapping[str, Any], may_be_unordered: bool = False
) -> tuple[LogOptions, SplitOptions]:
    log, split = _parsed(options)
    if split.preset:
        recipe = PRESETS[split.preset]
        options = recipe.options | (recipe.columns if lacks_header(source, log) else {}) | dict(options)
        if "test_share" in split.model_fields_set and "test_days" not in split.model_fields_set:
            options["test_days"] = None
    if split.unordered:
        options = dict(options) | _WITHOUT_ORDER
    log, split = _parsed(options)
    if test is not None:
        if split.test_days:
            raise UserError("--test-days has no effect beside a --test log. Leave out one of them, or the preset.")
        check_source(test, log)
    roles = check_source(source, log)
    has_no_order = bool(roles) and not roles & {"session", "time"}
    if split.unordered is None and may_be_unordered and has_no_order and not split.needs_order:
        return _parsed(dict(options) | {"unordered": True})
    return log, split


def _parsed(options: Mapping[str, Any]) -> tuple[LogOptions, SplitOptions]:
    of_split = {name: value for name, value in options.items() if name in SplitOptions.model_fields}
    of_log = {name: value for name, value in options.items() if name not in of_split}
    return parsed(LogOptions, of_log), parsed(SplitOptions, of_split)
