"""Models by name. Each is imported only when it is asked for."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nextclick_models.contract import Model

MODELS = {
    "two-stage": "nextclick_models.two_stage.model:TwoStage",
    "lessr": "nextclick_models.lessr:Lessr",
    "sr-gnn": "nextclick_models.srgnn:SrGnn",
    "s-pop": "nextclick_models.popularity:SessionPop",
    "pop": "nextclick_models.popularity:Pop",
}
DEFAULT_MODEL = "two-stage"


def model_type(name: str) -> "type[Model]":
    return resolve_name(MODELS[name])
