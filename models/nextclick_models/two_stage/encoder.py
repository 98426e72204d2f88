"""Stage one's session encoder."""

import torch
from torch import Tensor, nn

from nextclick_models.graphs.windows import WindowBatch
from nextclick_models.layers import Dropout, weighted_sums
from nextclick_models.two_stage.settings import TwoStageSettings

_ATTENTION_WIDTH = 32
_LOGIT_LIMIT = 20  # the weights are not normalised, so their exponents must stay in range


class MixEncoder(nn.Module):
    """A weighted sum of a prefix's own item vectors. [clicks, dim] -> [prefixes, dim].

    s = Σ_t exp(wᵀtanh(W_1 x_last + W_2 x_t + age_t + length) + b_age) x_t

    Scores are cosines, so the weights need no normalising. Being a mix, s lies near the neighbours of its items.
    """

    def __init__(self, settings: TwoStageSettings) -> None:
        super().__init__()
        self.dropout = Dropout(settings.dropout)
        self.project = nn.Linear(settings.dim, 2 * _ATTENTION_WIDTH, bias=False)
        self.age = nn.Parameter(torch.randn(settings.max_clicks, _ATTENTION_WIDTH) * 0.1)
        self.length = nn.Parameter(torch.zeros(settings.max_clicks + 1, _ATTENTION_WIDTH))
        self.attention = nn.Parameter(torch.randn(_ATTENTION_WIDTH) * 0.1)
        self.age_bias = nn.Parameter(-0.5 * torch.arange(settings.max_clicks).log1p())

    def forward(self, x: Tensor, batch: WindowBatch[Tensor]) -> Tensor:
        x = self.dropout(x)
        as_last, as_attended = self.project(x).chunk(2, 1)
        of_prefix = as_last.index_select(0, batch["last"]) + self.length.index_select(0, batch["lengths"])
        hidden = as_attended.index_select(0, batch["pair_click"]) + of_prefix.index_select(0, batch["pair_prefix"])
        hidden += self.age.index_select(0, batch["pair_age"])
        logits = torch.addmv(self.age_bias.index_select(0, batch["pair_age"]), hidden.tanh_(), self.attention)
        weights = logits.to(x.dtype).clamp(-_LOGIT_LIMIT, _LOGIT_LIMIT).exp()
        return weighted_sums(x, batch["pair_click"], batch["first_pair"], weights)
