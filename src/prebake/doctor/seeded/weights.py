"""What makes seeded weights a fair test."""

from typing import Any

import torch

SEED = 7  # never 0, which is also what FunASR gives a model that it failed to load


def unsettle(model: Any, spread: float) -> Any:
    """Fresh biases are 0 and gains are 1, so padding could stay 0 by luck. Too wide a spread makes frames alike."""
    with torch.no_grad():
        for vector in (parameter for parameter in model.parameters() if parameter.ndim == 1):
            vector.add_(torch.randn_like(vector) * spread)
    return model.eval()
