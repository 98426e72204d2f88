"""The error that a user can mend."""

from pydantic import ValidationError


class UserError(ValueError):
    """Bad input or options. The message names the cause; commands print it alone and exit with status 2."""

    @classmethod
    def of(cls, error: ValidationError) -> "UserError":
        problems = (": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors())
        return cls("; ".join(problems))
