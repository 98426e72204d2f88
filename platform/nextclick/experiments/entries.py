"""What is compared: a model, as NAME[:RECIPE][:KEY=VALUE]..."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from nextclick.errors import UserError
from nextclick.training.recipes import resolve_settings, setting_of

MAX_ENTRIES = 40


class Entry(NamedTuple):
    label: str
    model: str
    settings: dict[str, Any]

    @property
    def folder_name(self) -> str:
        return re.sub(r"[^\w.=-]", "_", self.label)


def entries_of(models: str | Sequence[str]) -> list[Entry]:
    labels = (label.strip() for label in (models.split(",") if isinstance(models, str) else models))
    distinct = list(dict.fromkeys(filter(None, labels)))
    if not 1 <= len(distinct) <= MAX_ENTRIES:
        raise UserError(f"Name from 1 to {MAX_ENTRIES} models, such as --models two-stage,lessr:paper,s-pop.")
    return [_entry(label) for label in distinct]


def _entry(label: str) -> Entry:
    model, *changes = label.split(":")
    recipe = changes.pop(0) if changes and "=" not in changes[0] else "default"
    return Entry(label, model, resolve_settings(model, recipe, dict(map(setting_of, changes))))
