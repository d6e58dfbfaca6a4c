"""What a trainer gets from a release, in a form that JSON can hold and two versions of prebake can compare."""

import hashlib

import torch

from prebake.read import ReleaseDataset


def outline(value):
    if isinstance(value, torch.Tensor):
        return f"{value.dtype} {list(value.shape)} {outline(value.contiguous().numpy().tobytes())}"
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()[:16]
    if isinstance(value, dict):
        return {name: outline(each) for name, each in value.items()}
    return list(map(outline, value)) if isinstance(value, list) else value


def as_read(release):
    return outline(list(ReleaseDataset(release, "train")))


def as_exported(folder):
    return outline([torch.load(shard, weights_only=True) for shard in sorted(folder.glob("train/*.pt"))])
