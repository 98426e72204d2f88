"""From what a user brings to a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nextclick.api.options import DataOptions
from nextclick.catalogue.sources import CatalogueSource
from nextclick.datasets.catalogue import with_catalogue
from nextclick.datasets.choices import already_prepared, choose
from nextclick.datasets.folder import ITEMS, Dataset
from nextclick.datasets.prepare import prepare
from nextclick.errors import UserError
from nextclick.logs.options import option_name
from nextclick.logs.sources import Source
from nextclick.runtime.visibility import require_visible
from nextclick.storage.locks import HeldLock
from nextclick.storage.paths import Location, Remote, locate
from nextclick_models.registry import MODELS, model_type


@dataclass(frozen=True)
class Inputs:
    source: Source  # logs, or a prepared dataset
    test: Source | None = None
    catalogue: CatalogueSource | None = None

    @property
    def name(self) -> str:
        """Without its folders, since a report is sent to others."""
        first, *more = self.source if isinstance(self.source, list | tuple) else [self.source]
        name = locate(first).resolve().name if isinstance(first, str | Path | Remote) else "the log"
        name = name.encode(errors="replace").decode()
        return f"{name} and {len(more)} more" if more else name


@dataclass(frozen=True)
class DataPlan:
    """Checked as far as can be without Ray, which takes seconds to start."""

    inputs: Inputs
    options: DataOptions
    prepared: Dataset | None = None
    uses_gpu: bool = False  # one of the models that are to be trained does

    @classmethod
    def for_logs(cls, inputs: Inputs, options: DataOptions, may_be_unordered: bool = False) -> "DataPlan":
        _check_catalogue(inputs, options)
        log, split = choose(inputs.source, inputs.test, options.log, options.split, may_be_unordered)
        return cls(inputs, options.model_copy(update={"log": log, "split": split}))

    @classmethod
    def for_models(cls, inputs: Inputs, options: DataOptions, models: Sequence[str]) -> "DataPlan":
        ordered = [name for name in models if not model_type(name).takes_unordered]
        if prepared := already_prepared(inputs.source):
            _refuse_options_for_logs(prepared, inputs, options)
            _check_catalogue(inputs, options)
            plan, is_unordered = cls(inputs, options, prepared), prepared.manifest.unordered
        else:
            plan = cls.for_logs(inputs, options, may_be_unordered=not ordered)
            is_unordered = bool(plan.options.split.unordered)
        if ordered and is_unordered:
            able = [name for name in MODELS if model_type(name).takes_unordered]
            raise UserError(f"{ordered[0]} needs sessions, and this data is unordered. Choose from {', '.join(able)}.")
        return replace(plan, uses_gpu=any(model_type(name).uses_gpu for name in models))

    def dataset(self, folder: Location, claim: HeldLock | None = None) -> Dataset:
        """Whatever has to be made goes into `folder`. This needs Ray."""
        inputs, options = self.inputs, self.options
        if self.prepared is None:
            return prepare(
                inputs.source,
                folder,
                log=options.log,
                split=options.split,
                test=inputs.test,
                catalogue=inputs.catalogue,
                catalogue_options=options.catalogue,
                claim=claim,
            )
        require_visible([self.prepared.files / ITEMS], self.prepared.path)
        if inputs.catalogue is None:
            return self.prepared
        return with_catalogue(self.prepared, inputs.catalogue, options.catalogue, folder)


def _refuse_options_for_logs(prepared: Dataset, inputs: Inputs, options: DataOptions) -> None:
    given = sorted(options.log.model_fields_set | options.split.model_fields_set)
    if inputs.test is not None:
        given.append("test")
    if given:
        names = ", ".join(map(option_name, given))
        raise UserError(f"{prepared.path} is already prepared, so {names} would have no effect. Prepare it again.")


def _check_catalogue(inputs: Inputs, options: DataOptions) -> None:
    if inputs.catalogue is None and (given := sorted(options.catalogue.model_fields_set)):
        raise UserError(f"Without --catalogue, {', '.join(map(option_name, given))} would have no effect.")
    if isinstance(inputs.catalogue, str | Path | Remote) and not locate(inputs.catalogue).exists():
        raise UserError(f"The catalogue {inputs.catalogue} does not exist.")
