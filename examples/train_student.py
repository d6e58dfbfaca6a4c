"""Distil a small student from a release of `teacher_states`.

    python examples/train_student.py out/ravdess-teacher

The student reads the teacher's states through a narrow layer. It learns the teacher's `probs` and `inten`,
or, from a teacher with no classifier head, to give the states back.
"""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader

from prebake.read import BucketSampler, ReleaseDataset, collate


def frame_losses(output, batch):
    """[B, T]"""
    if "probs" not in batch:
        return (output - batch["states"]).square().mean(-1)
    divergence = nn.functional.kl_div(output[..., :-1].log_softmax(-1), batch["probs"].float(), reduction="none")
    return divergence.sum(-1) + (output[..., -1].sigmoid() - batch["inten"][..., 0]).square()


def train(release, epochs):
    torch.manual_seed(0)
    dataset = ReleaseDataset(release, "train")
    sampler = BucketSampler(dataset.lengths("states"), max_frames=1000)
    loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=collate)

    first = dataset[0]
    width = first["states"].shape[1]
    outputs = first["probs"].shape[1] + 1 if "probs" in first else width
    student = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 64), nn.GELU(), nn.Linear(64, outputs))
    optimizer = torch.optim.AdamW(student.parameters(), lr=3e-3)

    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        total, frames = 0.0, 0
        for batch in loader:
            states = batch["states"].float()  # [B, T, D], stored as float16
            real = torch.arange(states.shape[1]) < batch["states_lengths"][:, None]
            losses = frame_losses(student(states), batch)[real]
            optimizer.zero_grad()
            losses.mean().backward()
            optimizer.step()
            total, frames = total + losses.sum().item(), frames + len(losses)
        print(f"epoch {epoch + 1}: loss {total / frames:.5f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release", help="a destination's folder, a release's folder, or a Hub id")
    parser.add_argument("--epochs", type=int, default=10)
    train(**vars(parser.parse_args()))
