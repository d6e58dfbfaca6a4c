"""A small seeded emotion2vec, and what FunASR gives for one clip."""

import torch
from funasr import AutoModel

from prebake.doctor.seeded import emotion2vec

SMALL = {"width": 48, "channels": 16, "heads": 4, "depths": (2, 2)}


def save_emotion2vec(folder, sizes=SMALL, **settings):
    return emotion2vec.save_emotion2vec(folder, sizes, **settings)


def load_with_funasr(folder):
    return AutoModel(
        model=str(folder), device="cpu", disable_update=True, disable_pbar=True, ncpu=torch.get_num_threads()
    )


def run_funasr(library, samples):
    """`feats` for each frame, and the clip's `labels` and `scores`."""
    return library.generate(samples, granularity="frame")[0]
