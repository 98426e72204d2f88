"""Which protocol a dataset calls for."""

from nextclick.datasets.folder import Dataset
from nextclick.evaluation.held_out import HeldOutItems
from nextclick.evaluation.next_click import Examples
from nextclick.evaluation.protocol import Questions


def protocol_for(dataset: Dataset) -> type[Questions]:
    return HeldOutItems if dataset.manifest.unordered else Examples
