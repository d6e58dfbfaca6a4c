"""What the choice of resampler asks of a worker."""

from dataclasses import replace

from prebake.features.base import Spec
from prebake.media.resample import Resampler


def with_resampler(spec: Spec, resampler: Resampler) -> Spec:
    if resampler != "torchaudio":
        return spec
    # The other families bring torchaudio with them.
    family = "torchaudio" if spec.family == "transformers" else spec.family
    return replace(spec, family=family, needs=(*spec.needs, "torchaudio"))
