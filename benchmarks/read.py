"""Shuffled reading of teacher states as tensors: `prebake.read` against `datasets`, on one release.

    python benchmarks/read.py [RELEASE_DIR]

With no release it builds one through the pipeline: clips of 3 to 5 s, as in RAVDESS, and a seeded teacher
with emotion2vec's shapes. Both readers are warm, on one thread, and take turns on the same rows.
`datasets` first converts the release to Arrow; that is reported, and left out of the ratio.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import datasets
import numpy as np
import soundfile
import torch
import yaml

from prebake.read import ReleaseDataset

TARGET = 3.0
ROWS_IN_A_TURN = 20
CLOCKS = {"wall": time.perf_counter, "CPU": time.process_time}


def build_release(folder, clips):
    from transformers import Wav2Vec2Config, Wav2Vec2ForSequenceClassification

    torch.manual_seed(0)
    config = Wav2Vec2Config(
        hidden_size=768, num_labels=9, num_hidden_layers=1, intermediate_size=64, conv_dim=[16] * 7,
        num_conv_pos_embeddings=4,
    )  # fmt: skip
    Wav2Vec2ForSequenceClassification(config).save_pretrained(folder / "teacher")
    random = np.random.default_rng(0)
    (folder / "clips").mkdir()
    for number in range(clips):
        samples = random.uniform(-0.5, 0.5, random.integers(48_000, 80_000))
        soundfile.write(folder / "clips" / f"{number:05d}.wav", samples, 16_000)
    recipe = {
        "name": "benchmark",
        "sources": [{"path": "clips"}],
        "features": [{"kind": "teacher_states", "model": "./teacher"}],
        "publish": [{"path": "out"}],
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    command = [sys.executable, "-m", "prebake", "run", folder / "recipe.yaml", "--workspace", folder / "workspace"]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return folder / "out" / "latest"


def now():
    return np.array([clock() for clock in CLOCKS.values()])


def compare(release, cache, rounds):
    torch.set_num_threads(1)
    started = now()
    ours = ReleaseDataset(release)
    opened = now()
    theirs = datasets.load_dataset(str(release), split="train", cache_dir=str(cache)).with_format("torch")
    print(f"{ours}\nOpening: prebake {(opened - started)[0]:.2f} s, datasets {(now() - opened)[0]:.2f} s")

    for position in range(len(ours)):  # warms both, and shows that they do the same job
        ours_row, their_row = ours[position], theirs[position]
        for name in (name for name in ("states", "probs", "inten") if name in ours_row):
            torch.testing.assert_close(ours_row[name].float(), their_row[name], rtol=0, atol=0)

    random = np.random.default_rng(0)
    spent = np.zeros((rounds, 2, len(CLOCKS)))
    for in_round in spent:
        order = random.permutation(len(ours)).tolist()
        for start in range(0, len(order), ROWS_IN_A_TURN):
            for reader in random.permutation(2):
                started = now()
                for position in order[start : start + ROWS_IN_A_TURN]:
                    (ours, theirs)[reader][position]
                in_round[reader] += now() - started

    for name, seconds in zip(CLOCKS, spent.transpose(2, 1, 0), strict=True):
        rates, ratios = len(ours) / np.median(seconds, axis=1), seconds[1] / seconds[0]
        print(
            f"{name:>4} time: prebake {rates[0]:,.0f} rows/s, datasets {rates[1]:,.0f} rows/s: "
            f"{np.median(ratios):.2f} times (rounds {ratios.min():.2f} to {ratios.max():.2f}; target {TARGET:g})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release", nargs="?", type=Path, help="such as a destination's latest")
    parser.add_argument("--clips", type=int, default=200, help="in the release that it builds")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        release = arguments.release or build_release(Path(scratch), arguments.clips)
        compare(release.resolve(), Path(scratch) / "datasets", arguments.rounds)
