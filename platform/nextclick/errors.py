"""The error that a user can mend."""

from collections.abc import Sequence

from pydantic import ValidationError


class UserError(ValueError):
    """Bad input or options. The message names the cause; commands print it alone and exit with status 2."""

    @classmethod
    def of(cls, error: ValidationError) -> "UserError":
        problems = (": ".join([*steps_to(problem["loc"]), problem["msg"]]) for problem in error.errors())
        return cls("; ".join(problems))


def steps_to(place: Sequence[str | int]) -> list[str]:
    """Without the tags of unions, which a user never wrote."""
    return [str(step) for step in place if step not in ("(object)", "(value)", "(list)")]
