"""Options are pydantic models. A user's flat keywords are parsed into one at the edge, and it is passed down whole.

A field that is itself a model is a group, whose fields are keywords too: `item_column="sku"` fills `log.item_column`.
"""

from collections.abc import Callable, Mapping

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from nextclick.errors import UserError


def parse_options[Options: BaseModel](
    kind: type[Options], keywords: Mapping[str, object], spell: Callable[[str], str] = str
) -> Options:
    """`spell` gives a keyword's name in an error message."""
    groups = groups_of(kind)
    values = dict(keywords)
    if misplaced := sorted(groups.keys() & values.keys() - keywords_of(kind).keys()):
        raise UserError(f"There is no option {spell(misplaced[0])}.")
    parsed_groups = {}
    for name, group in groups.items():
        own = {keyword: values.pop(keyword) for keyword in keywords_of(group) if keyword in values}
        parsed_groups[name] = parse_options(group, own, spell)
    try:
        return kind.model_validate(values | parsed_groups)
    except ValidationError as error:
        raise UserError("; ".join(_message(problem, spell) for problem in error.errors())) from error


def groups_of(kind: type[BaseModel]) -> dict[str, type[BaseModel]]:
    types = {name: field.annotation for name, field in kind.model_fields.items()}
    return {name: group for name, group in types.items() if isinstance(group, type) and issubclass(group, BaseModel)}


def keywords_of(kind: type[BaseModel]) -> dict[str, FieldInfo]:
    groups = groups_of(kind)
    keywords = {name: field for name, field in kind.model_fields.items() if name not in groups}
    for group in groups.values():
        keywords |= keywords_of(group)
    return keywords


def with_defaults[Options: BaseModel](options: Options, **defaults: object) -> Options:
    """A copy that has these values wherever the user gave none. They are not validated."""
    return options.model_copy(update={k: v for k, v in defaults.items() if k not in options.model_fields_set})


def _message(problem: Mapping, spell: Callable[[str], str]) -> str:
    names = [spell(str(name)) for name in problem["loc"][:1]]
    if problem["type"] == "extra_forbidden":
        return f"There is no option {names[0]}."
    return ": ".join([*names, problem["msg"].removeprefix("Value error, ")])
