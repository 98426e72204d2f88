"""Command-line options made from pydantic models, so that each option is written once."""

import functools
import inspect
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Literal, get_args, get_origin

import typer
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from nextclick.errors import UserError
from nextclick.logs.options import duration_text, option_name

Command = Callable[..., None]


def with_options(**models: type[BaseModel]) -> Callable[[Command], Command]:
    """Gives a command an option for each field of each model, and passes it the built models under these names."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command, eval_str=True)
        own = [parameter for name, parameter in signature.parameters.items() if name not in models]
        added = [
            _parameter(name, field, f"{argument.capitalize()} options")
            for argument, model in models.items()
            for name, field in model.model_fields.items()
        ]

        @functools.wraps(command)
        def with_models(**arguments: object) -> None:
            built = {}
            for argument, model in models.items():
                values = {name: arguments.pop(name, None) for name in model.model_fields}
                built[argument] = _build(model, {name: value for name, value in values.items() if value is not None})
            command(**arguments, **built)

        with_models.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        with_models.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return with_models

    return decorate


def _parameter(name: str, field: FieldInfo, panel: str) -> inspect.Parameter:
    """Typer hands over text, or None for an option left out. The model does the parsing and owns the defaults."""
    kinds = [field.annotation, *get_args(field.annotation)]
    flag = option_name(name)
    if bool in kinds:
        switch = typer.Option(f"{flag}/--no-{flag[2:]}", help=field.description, rich_help_panel=panel)
        annotation: object = Annotated[bool | None, switch]
    else:
        choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
        default = _default_text(field.default)
        option = typer.Option(
            flag,
            help=f"{field.description}"
            + f" One of: {', '.join(choices)}." * bool(choices)
            + f" Default: {default}." * bool(default),
            metavar="NUMBER" if int in kinds or float in kinds else "TEXT",
            show_default=False,
            rich_help_panel=panel,
        )
        annotation = Annotated[str | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _default_text(default: object) -> str:
    if isinstance(default, timedelta):
        return duration_text(default)
    if isinstance(default, tuple):
        return ",".join(default)
    return "" if default is None else str(default)


def _build(model: type[BaseModel], values: dict[str, object]) -> BaseModel:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = (
            [*(option_name(str(name)) for name in problem["loc"][:1]), problem["msg"].removeprefix("Value error, ")]
            for problem in error.errors()
        )
        raise UserError("; ".join(map(": ".join, problems))) from error
