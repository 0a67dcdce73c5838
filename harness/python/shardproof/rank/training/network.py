"""The small network that every job trains, and its synthetic data."""

from __future__ import annotations

import torch
from torch import nn

_FEATURES, _WIDTH, _BATCH = 11, 6, 4
_DROPOUT = 0.25


class Network(nn.Module):
    """Has the features that checkpoints get wrong: a tie, an unused parameter and a buffer."""

    def __init__(self, values: dict[str, list[float]], tied: bool) -> None:
        super().__init__()
        self.embed = nn.Embedding(_FEATURES, _WIDTH)
        self.hidden = nn.Linear(_WIDTH, _WIDTH)
        self.head = nn.Linear(_WIDTH, _FEATURES)
        self.head.register_parameter("weight", self.embed.weight if tied else None)
        self.spare = nn.Parameter(torch.empty(3))
        self.register_buffer("center", torch.empty(_WIDTH))
        tensors = self.state_dict()
        for name, elements in values.items():
            tensors[name].view(-1).copy_(torch.tensor(elements))

    def forward(self, phase: torch.Tensor, kept: torch.Tensor) -> torch.Tensor:
        """Returns the loss for the batch `phase` under the dropout mask `kept`."""
        hidden = self.hidden((phase.sin() @ self.embed.weight).tanh() - self.center).tanh()
        hidden = hidden * kept / (1 - _DROPOUT)
        weight = self.embed.weight if self.head.weight is None else self.head.weight
        output = nn.functional.linear(hidden, weight, self.head.bias)
        return (output - (phase * 1.7).cos()).square().mean()

    def batch(self, position: int, member: int) -> torch.Tensor:
        """Returns the batch for that step and member. It depends on nothing else."""
        count = torch.arange(_BATCH * _FEATURES, dtype=torch.float32, device=self.center.device)
        return count.view(_BATCH, _FEATURES) * 0.37 + (1.3 * position + 0.71 * member)

    def dropout_mask(self, seed: int) -> torch.Tensor:
        draws = torch.rand(_BATCH, _WIDTH, generator=torch.Generator().manual_seed(seed))
        return draws.ge(_DROPOUT).to(self.center.device)

    def move_center(self, position: int) -> None:
        """Changes the buffer, as a step of training changes a running mean."""
        self.center.mul_(0.9).add_(0.01 * (position % 7 + 1))
