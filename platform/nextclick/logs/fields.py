"""A field is a column, or a path into one: through objects, lists, JSON text and lists written as text."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.logs.cells import as_array, as_mask, as_text, is_text
from nextclick.logs.formats.json_text import TEXT, Shape, parse
from nextclick_models.sessions import Ints

SCHEMA_KEY = "schema"  # of self-describing JSON: {"schema": "iglu:vendor/name/format/version", "data": ...}
_UNIT_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Each:
    """The elements of a list: all, or those whose `key` has the value `tag`."""

    key: str | None = None
    tag: str | None = None
    of_object: bool = False  # an object stands for a list of one


@dataclass(frozen=True)
class Split:
    """The elements of a list that is written as text, with or without brackets and quotes."""

    separator: str


@dataclass(frozen=True)
class Extract:
    """What the group `found` of a regular expression matches."""

    pattern: str


@dataclass(frozen=True)
class Embedded:
    """Marks text that holds JSON. Inside a JSON record, it has to be parsed a second time."""


type PathStep = str | Each | Split | Extract | Embedded
type Path = tuple[PathStep, ...]


@dataclass(frozen=True)
class Field:
    name: str  # dotted, such as items.item_id
    path: Path  # its first step is the column

    @property
    def column(self) -> str:
        return str(self.path[0])

    @property
    def parent(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def leaf(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def lists(self) -> int:
        """How many lists it lies in, apart from those in which it is looked up."""
        return sum(step == Each() or isinstance(step, Split) for step in self.path)


@dataclass(frozen=True)
class Values:
    """A field's values in a batch of records."""

    array: pa.Array
    owners: tuple[Ints, ...] = ()  # for each list on the way, the row in the level above of each of its elements

    def ancestors(self, depth: int) -> Ints:
        """Each value's row after `depth` lists. At depth 0, that is its record."""
        rows = np.arange(len(self.array))
        for owners in reversed(self.owners[depth:]):
            rows = owners[rows]
        return rows


def shared_lists(paths: Iterable[Path]) -> Path:
    """The paths' common start, up to its last list."""
    shared: list[PathStep] = []
    for steps in zip(*([step for step in path if step != Embedded()] for path in paths), strict=False):
        if len(set(steps)) > 1:
            break
        shared.append(steps[0])
    while shared and not isinstance(shared[-1], Each | Split):
        shared.pop()
    return tuple(shared)


def is_looked_up(path: Path) -> bool:
    return any(isinstance(step, Each) and step.key for step in path)


def depth_of(path: Path) -> int:
    return sum(isinstance(step, Each | Split) for step in path)


def keys_of(path: Path) -> Iterator[tuple[str, ...]]:
    """The stored fields that following a path reads."""
    for route in _routes(path):
        yield tuple(step for step in route if step is not None)


def read_paths(table: pa.Table, paths: Collection[Path], keep_spelling: bool = False) -> dict[Path, Values]:
    """What a batch lacks is null."""
    found: dict[Path, Values] = {}
    for column, rests in _by_first_step(paths).items():
        array = as_array(table[column]) if column in table.column_names else pa.nulls(len(table), pa.string())
        found |= {(column, *rest): values for rest, values in _follow(Values(array), rests, keep_spelling).items()}
    return found


def take_step(values: Values, step: PathStep) -> Values:
    match step:
        case str():
            return replace(values, array=_member(values.array, step))
        case Each():
            return _elements(values, step)
        case Split():
            return _elements(replace(values, array=_split(as_text(values.array), step.separator)), Each())
        case Extract():
            return replace(values, array=_member(pc.extract_regex(as_text(values.array), step.pattern), "found"))
        case Embedded():
            return values


def _follow(values: Values, paths: Collection[Path], keep_spelling: bool) -> dict[Path, Values]:
    """Each JSON text is parsed once, for just the fields that the paths need."""
    found: dict[Path, Values] = {(): values} if () in paths else {}
    by_container: dict[type | None, list[Path]] = {}
    for path in filter(None, paths):
        start = next(_routes(path))[:1]
        by_container.setdefault(type(start[0]) if start else None, []).append(path)
    for container, group in by_container.items():
        source = values
        if container and is_text(values.array):
            shape = _shape([route for path in group for route in _routes(path)])
            source = replace(values, array=parse(values.array, shape, keep_spelling))
        for step, rests in _by_first_step(group).items():
            inner = _follow(take_step(source, step), rests, keep_spelling)
            found |= {(step, *rest): reached for rest, reached in inner.items()}
    return found


def _by_first_step(paths: Iterable[tuple]) -> dict:
    rests: dict[object, list[tuple]] = {}
    for path in paths:
        rests.setdefault(path[0], []).append(path[1:])
    return rests


def _routes(path: Path) -> Iterator[tuple[str | None, ...]]:
    """The ways through stored data that a path takes: keys, and None for a list. They end at text."""
    route: list[str | None] = []
    for step in path:
        if isinstance(step, str):
            route.append(step)
        elif isinstance(step, Each):
            if not step.of_object:
                route.append(None)
            if step.key:
                yield (*route, step.key)
        else:
            break
    yield tuple(route)


def _shape(routes: list[tuple]) -> Shape:
    if () in routes:
        return TEXT
    members = {key: _shape(rests) for key, rests in _by_first_step(routes).items()}
    if None not in members:
        return members
    return [members[None]] if len(members) == 1 else TEXT


def _member(array: pa.Array, key: str) -> pa.Array:
    if pa.types.is_struct(array.type) and array.type.get_field_index(key) >= 0:
        return as_array(pc.struct_field(array, [array.type.get_field_index(key)]))
    return pa.nulls(len(array))


def _elements(values: Values, step: Each) -> Values:
    array = values.array
    if pa.types.is_map(array.type):
        array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    if step.of_object:
        owners = np.arange(len(array))
    elif pa.types.is_nested(array.type) and not pa.types.is_struct(array.type):
        owners = np.repeat(np.arange(len(array)), pc.list_value_length(array).fill_null(0).to_numpy())
        array = as_array(pc.list_flatten(array))
    else:
        array, owners = pa.nulls(0), np.arange(0)
    if step.key:
        tags = _member(array, step.key).cast(pa.string())
        matches = pc.match_substring(tags, f"/{step.tag}/") if step.key == SCHEMA_KEY else pc.equal(tags, step.tag)
        array, owners = array.filter(matches), owners[as_mask(matches)]
    return Values(array, (*values.owners, owners))


def _split(text: pa.Array, separator: str) -> pa.Array:
    gap = r"\s" if separator == " " else re.escape(separator)
    element = rf"""[\s{gap}]*(?:"([^"]*)"|'([^']*)'|([^{gap}]+))[\s{gap}]*"""
    inside = pc.replace_substring_regex(text, r"(?s)^[\[({]\s*(.*?),?\s*[\])}]$", r"\1")
    marked = pc.replace_substring_regex(inside, element, rf"\1\2\3{_UNIT_SEPARATOR}")
    return pc.split_pattern(as_text(pc.utf8_rtrim(marked, _UNIT_SEPARATOR)), _UNIT_SEPARATOR)
