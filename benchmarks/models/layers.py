"""wav2vec2, HuBERT and WavLM at base size: the tuned layers against the library's, in one core's processor time."""

import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from benchmarks.models.contenders import agreement
from benchmarks.models.corpus import read_speech, write_clips
from benchmarks.models.turns import ROOT

from prebake.doctor.seeded.speech import save_wav2vec2
from prebake.features.loaded import LoadedFeature
from prebake.features.teacher_states import TeacherStates
from prebake.features.tuning import tuning_off
from prebake.media.payload import Payload

CLIPS, CLIP_SECONDS = 8, (1, 10)


def compare(name: str, clips: list[Path], folder: Path) -> str:
    save_wav2vec2(folder, name)
    feature = TeacherStates(kind="teacher_states", model=str(folder))
    with tuning_off():
        plain = LoadedFeature(feature, None, "cpu")
    tuned = LoadedFeature(feature, None, "cpu")
    seconds, states = Counter(), {plain: {}, tuned: {}}
    for path in clips:
        clip = plain.prepare(Payload(path.read_bytes()))
        for each in (plain, tuned):  # by turns, so that both meet the same noise
            started = time.process_time()
            [row] = each.encode([clip])
            seconds[each] += time.process_time() - started
            states[each][path.name] = np.asarray(row["states"])
    return f"{name}: {seconds[plain] / seconds[tuned]:.2f} times as fast; {agreement(states[tuned], states[plain])}"


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(prefix="prebake-bench-") as scratch:
        write_clips(clips := Path(scratch, "clips"), read_speech(ROOT / "recipes/demo"), CLIPS, *CLIP_SECONDS)
        for name in ("Wav2Vec2Model", "HubertModel", "WavLMModel"):
            print(compare(name, sorted(clips.iterdir()), Path(scratch, name)), flush=True)
