"""An item's frame numbers as time embeddings."""

import torch
from torch import Tensor

from prebake.read.multiview.options import MultiviewOptions
from prebake.read.multiview.sampling import ViewChoice

LONGEST_PERIOD = 10_000


def embed_times(plan: ViewChoice, options: MultiviewOptions, training: bool) -> dict[str, Tensor]:
    if not options.time_embedding:
        return {}
    if training:
        frames = [frame for shot in plan.inputs for frame in shot.frames] + plan.target_times * len(plan.targets)
    else:
        frames = [*plan.inputs[0].frames, plan.target_times[0]]
    span = max(frames) - min(frames) + options.timesteps_eps
    times = (torch.tensor(frames, dtype=torch.float64) - min(frames)) / (span or 1)
    rows = timestep_embedding(times, options.time_embedding_dim, options.time_embedding_use_orig)
    if not options.time_embedding_vae:
        return {"time_embeddings": rows}
    return {"time_embeddings": rows[: options.num_input_views].clone(), "time_embeddings_target": rows[-1:].clone()}


def timestep_embedding(times: Tensor, width: int, with_time: bool) -> Tensor:
    """[T] to [T, width]: the time itself if asked for, cosines, sines, and a zero if a column is left."""
    pairs, spare = divmod(width - with_time, 2)
    angles = times[:, None] * LONGEST_PERIOD ** (-torch.arange(pairs).to(times) / pairs)
    columns = [times[:, None]] * with_time + [angles.cos(), angles.sin(), times.new_zeros(len(times), spare)]
    return torch.cat(columns, dim=1).float()
