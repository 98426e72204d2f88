"""Stage two."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nextclick_models.two_stage.features import FEATURES, GROUPS, Column
from nextclick_models.two_stage.settings import TwoStageSettings

_SECOND_WIDTH = 32


class Ranker(nn.Module):
    """[prefixes, head, features] -> [prefixes, head]: stage one's score, plus a correction that starts at zero."""

    mean: Tensor
    scale: Tensor

    def __init__(self, settings: TwoStageSettings) -> None:
        super().__init__()
        width = settings.ranker_width
        self.hidden_groups = settings.without
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("scale", torch.zeros(FEATURES))
        self.first = nn.Linear(FEATURES, width)
        self.second = nn.Linear(width, _SECOND_WIDTH)
        self.last = nn.Parameter(torch.zeros(_SECOND_WIDTH))

    def standardise(self, sample: Tensor) -> None:
        """Take each feature's mean and spread from a sample. One that never varies there is ignored."""
        deviation, mean = torch.std_mean(sample.flatten(0, 1).float(), 0, correction=0)
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(deviation > 1e-4, 1 / deviation.clamp(min=0.1), 0))
        for group in self.hidden_groups:
            self.scale[GROUPS[group]] = 0

    def forward(self, features: Tensor) -> Tensor:
        weight = self.first.weight * self.scale  # standardising the weights spares a pass over the features
        hidden = functional.linear(
            features.flatten(0, 1), weight, torch.addmv(self.first.bias, weight, self.mean, alpha=-1)
        )
        correction = (
            functional.silu(self.second(functional.silu(hidden, not self.training)), not self.training) @ self.last
        )
        return features[..., Column.FIRST_SCORE] + correction.view(features.shape[:2])
