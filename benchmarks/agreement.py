"""The share of codec tokens that equal the library's own for each clip alone, with batching off and on.

    .venv/bin/python benchmarks/agreement.py FOLDER_OF_WAVS [--model kyutai/mimi | CODEC.nemo] [--device cuda]

A .nemo file needs .venv-models.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import soundfile
import soxr
import torch


def library_encoder(name):
    """Its sample rate, and a function from [1, N] samples to [K, T] tokens."""
    if name.endswith(".nemo"):
        from nemo.collections.tts.models import AudioCodecModel

        codec = AudioCodecModel.restore_from(name, map_location="cpu").eval()
        return codec.sample_rate, lambda x: codec.encode(audio=x, audio_len=torch.tensor([x.shape[1]]))[0][0]
    from transformers import MimiModel

    mimi = MimiModel.from_pretrained(name).eval()
    return mimi.config.sampling_rate, lambda x: mimi.encode(x[None]).audio_codes[0]


def prebake_tokens(folder, model, device, batch_seconds):
    with tempfile.TemporaryDirectory() as scratch:
        feature = {"kind": "codec_tokens", "model": model, "batch_seconds": batch_seconds}
        recipe = {"name": "agreement", "sources": [{"path": str(folder)}], "features": [feature], "device": device}
        Path(scratch, "recipe.yaml").write_text(json.dumps(recipe))
        command = [sys.executable, "-m", "prebake", "run", f"{scratch}/recipe.yaml", f"--workspace={scratch}", "--json"]
        [release] = json.loads(subprocess.check_output(command))["locations"]
        rows = pq.read_table(Path(release, "data")).to_pylist()
    return {row["id"].partition("/")[2]: np.array([v for k, v in row.items() if "layer_" in k]) for row in rows}


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--model", default="kyutai/mimi")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    model = str(Path(arguments.model).resolve()) if Path(arguments.model).exists() else arguments.model
    results = {budget: prebake_tokens(arguments.folder, model, arguments.device, budget) for budget in (0, 40)}

    rate, encode = library_encoder(model)
    expected = {}
    for name in results[0]:
        channels, own_rate = soundfile.read(arguments.folder / name, dtype="float32", always_2d=True)
        mono = channels.mean(axis=1)
        expected[name] = encode(
            torch.from_numpy(mono if own_rate == rate else soxr.resample(mono, own_rate, rate))[None]
        )
    for budget, tokens in results.items():
        same = [tokens[name] == codes.numpy() for name, codes in expected.items()]
        total, last = np.concatenate(same, axis=1), np.stack([each[:, -1] for each in same])
        print(f"batch_seconds {budget}: {total.mean():.4%} of {total.size:,} tokens, {last.mean():.4%} in last frames")


if __name__ == "__main__":
    main()
