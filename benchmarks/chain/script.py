"""The chain as each library's manual runs it, with none of prebake's code.

It finds its own cuts, and then goes on from prebake's, so that both do the same work and each clip can be compared.
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyloudnorm
import soundfile
import torch
from benchmarks.models.corpus import resampled
from speechmos import dnsmos
from transformers import MimiModel, WhisperForConditionalGeneration, WhisperProcessor

RATE = 16_000
# prebake's defaults, in silero-vad's words.
CUTS = {"max_speech_duration_s": 20, "min_silence_duration_ms": 500, "speech_pad_ms": 100}

steps: dict[str, list[tuple[float, float]]] = {}


@contextmanager
def step(name: str) -> Iterator[None]:
    started = time.time()
    yield
    steps.setdefault(name, []).append((started, time.time()))


@torch.inference_mode()
def main(folder: Path) -> None:
    job, cores = json.loads((folder / "job.json").read_text()), torch.get_num_threads()
    from silero_vad import get_speech_timestamps, load_silero_vad

    torch.set_num_threads(cores)  # importing silero_vad leaves torch one thread, which would flatter prebake
    vad, processor = load_silero_vad(onnx=True), WhisperProcessor.from_pretrained(job["whisper"])
    whisper = WhisperForConditionalGeneration.from_pretrained(job["whisper"]).eval()
    mimi = MimiModel.from_pretrained(job["mimi"]).eval()
    cuts, rows = {}, []
    for name, spans in job["spans"].items():
        with step("speech"):
            samples, rate = soundfile.read(folder / "recordings" / name, dtype="float32")
            found = get_speech_timestamps(torch.from_numpy(resampled(samples, rate, RATE)), vad, **CUTS)
            cuts[name] = [(each["start"] / RATE, each["end"] / RATE) for each in found]
        for start, end in spans:
            with step("speech_quality"):
                clip = samples[round(start * rate) : round(end * rate)]
                heard = resampled(clip, rate, RATE)
                row = {"file_name": name, "offset": start, "dnsmos": dnsmos.run(heard.clip(-1, 1), RATE)["ovrl_mos"]}
                row["loudness"] = pyloudnorm.Meter(rate).integrated_loudness(clip)
                row["clipped"] = np.mean(np.abs(clip) >= 0.99)
                rows.append(row)
            if row["dnsmos"] < job["min_dnsmos"]:
                continue
            with step("transcript"):
                mels = processor(heard, sampling_rate=RATE, return_tensors="pt").input_features
                words = whisper.generate(mels, language="en", task="transcribe")
                row["heard"] = processor.batch_decode(words, skip_special_tokens=True)[0].strip()
            with step("codec_tokens"):
                audio = torch.from_numpy(resampled(clip, rate, mimi.config.sampling_rate))[None, None]
                row["tokens"] = mimi.encode(audio, num_quantizers=job["codebooks"]).audio_codes[0].tolist()
    (folder / "script.json").write_text(json.dumps({"cuts": cuts, "rows": rows, "steps": steps}, default=float))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
