"""Changes to a library's modules, kept only if a probe clip shows the same numbers with them as without."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np
import torch

from prebake.console import log
from prebake.features.device import inference
from prebake.media.audio import Samples

MAX_ERROR = 1e-4  # of a layer's output, as a share of its size; rounding alone gives about 1e-6
MIN_EQUAL_TOKENS = 0.8  # a near tie may go either way, and then its whole frame follows

Outputs = Sequence[torch.Tensor]


class Patches(ExitStack):
    """Shadows methods on instances, never on the library's classes. `close` undoes it all."""

    def set(self, module: object, **methods: object) -> None:
        for name, method in methods.items():
            own = vars(module)
            self.callback(own.__setitem__, name, own[name]) if name in own else self.callback(own.pop, name)
            own[name] = method


def keep_if_same(name: str, change: Callable[[Patches], None], probe: Callable[[], Outputs], expected: Outputs) -> bool:
    with Patches() as patches:

        def changed() -> Outputs:
            change(patches)
            return probe()

        if kept := is_same(name, changed, expected, "the library's own layers are used"):
            patches.pop_all()
    return kept


def is_same(name: str, probe: Callable[[], Outputs], expected: Outputs, fallback: str) -> bool:
    """Running out of memory is no verdict on a change, so that error passes."""
    try:
        with inference():
            fault = _difference(probe(), expected)
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:  # the library has changed
        fault = f"{type(error).__name__}: {str(error)[:200]}"
    if fault:
        log.warning("The self-check of %s failed (%s), so %s.", name, fault, fallback)
    return not fault


def probe_clip(samples: int) -> Samples:
    """A rising tone in noise, which swells and fades."""
    time = np.linspace(0, 1, samples)
    sound = np.sin(0.1 * samples * time**2) + np.random.default_rng(0).normal(0, 0.3, samples)
    return (0.2 * sound * np.cos(7 * time)).astype(np.float32)


def _difference(found: Outputs, expected: Outputs) -> str | None:
    for ours, theirs in zip(found, expected, strict=True):
        if ours.shape != theirs.shape:
            return f"the shape is {list(ours.shape)}, not {list(theirs.shape)}"
        if not theirs.is_floating_point():
            if (equal := (ours == theirs).float().mean()) < MIN_EQUAL_TOKENS:
                return f"{equal:.0%} of the tokens are equal"
        elif not (error := (ours - theirs).norm()) <= MAX_ERROR * theirs.norm():
            return f"the output is off by {error / theirs.norm():.2%}"
    return None
