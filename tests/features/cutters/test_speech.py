import io
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from prebake.errors import TerminalError
from prebake.features.cutters import silero
from prebake.features.cutters import speech as speech_module
from prebake.features.cutters.speech import Speech
from prebake.features.loaded import LoadedFeature
from prebake.media.payload import Payload
from support.recordings import ljspeech, write_recording
from support.speech import demo_speech

FRAME = 0.032
NO_PADDING = {"pad_seconds": 0}


def speech(**options):
    return Speech(kind="speech", **options)


def cut(*stretches, **options):
    """Each stretch is (seconds, the probability of speech)."""
    ends = np.cumsum([seconds for seconds, _ in stretches])
    middles = np.arange(FRAME / 2, ends[-1] + FRAME, FRAME)
    chances = np.array([chance for _, chance in stretches])[np.searchsorted(ends[:-1], middles)]
    return speech(**options).spans({"speech": np.rint(chances * 255).astype(np.uint8)}, ends[-1])


def near(spans, within=0.05):
    return pytest.approx(np.array(spans, float), abs=within)


def fingerprint(kind):
    return kind.fingerprint(kind.describe(None), {})


@pytest.fixture(scope="module")
def listen():
    loaded = LoadedFeature(speech(), None, "cpu")

    def listen(data):
        ready = loaded.prepare(Payload(data))
        return loaded.encode([ready])[0], ready.seconds

    return listen


def test_probabilities_are_silero_vads_own_whatever_the_blocks():
    import torch
    from silero_vad import load_silero_vad

    samples, model = demo_speech(16_000), silero.Silero()
    whole = model.probabilities([samples])
    stock = load_silero_vad(onnx=True).audio_forward(torch.from_numpy(samples)[None], 16_000)[0].numpy()
    assert len(samples) > silero.STEP
    np.testing.assert_allclose(whole, stock, atol=1e-5)
    for cuts in ([0, 1, 513, 513, 300_000], [silero.STEP], range(0, len(samples), 999)):
        np.testing.assert_array_equal(model.probabilities(np.split(samples, cuts)), whole)
    lengths = (0, 1, 512, 513, silero.STEP, silero.STEP + 1)
    assert [len(model.probabilities([samples[:length]])) for length in lengths] == [0, 1, 1, 2, 512, 513]


def test_real_clips_are_found_where_they_were_put(listen, shared_data, tmp_path):
    spoken = write_recording(tmp_path / "a.wav", ljspeech(shared_data)[:5], 48_000, pause=3, noisy={3})
    spans = speech().spans(*listen((tmp_path / "a.wav").read_bytes()))
    assert np.array(spans) == near([(clip.start, clip.end) for clip in spoken], 0.2)


@pytest.mark.parametrize("length", [3, 100, 48_000])
def test_silence_has_no_spans(listen, length):
    file = io.BytesIO()
    soundfile.write(file, np.zeros(length), 48_000, format="WAV")
    assert speech().spans(*listen(file.getvalue())) == []


def test_a_long_stretch_is_split_at_its_quietest_pause():
    stretches = (5, 1), (0.1, 0), (4, 1), (0.4, 0), (5, 1), (0.4, 0.3), (10, 1)
    assert np.array(cut(*stretches)) == near([(0, 9.2), (9.4, 24.9)])


def test_a_split_leaves_no_piece_too_short():
    stretches = (1, 1), (0.4, 0), (9, 1), (0.1, 0), (9, 1), (0.4, 0), (1, 1)
    assert np.array(cut(*stretches)) == near([(0, 10.45), (10.45, 20.9)])
    assert np.array(cut((8.5, 1), (0.1, 0), (15.4, 1), min_seconds=8, max_seconds=9)) == near(
        [(0, 8), (8, 16), (16, 24)]
    )


def test_a_short_stretch_joins_its_nearer_neighbour():
    assert np.array(cut((3, 1), (1.5, 0), (1, 1), (1, 0), (3, 1), **NO_PADDING)) == near([(0, 3), (4.5, 9.5)])
    assert np.array(cut((3, 1), (1, 0), (1, 1), (1.5, 0), (3, 1), **NO_PADDING)) == near([(0, 5), (6.5, 9.5)])


def test_a_short_stretch_alone_is_widened_or_dropped():
    assert np.array(cut((3, 0), (1.5, 1), (3, 0), (0.5, 1), (3, 0))) == near([(2.75, 4.75)])
    assert len(cut((3, 0), (1.5, 1), (3, 0), (0.5, 1), (3, 0), join_seconds=4)) == 1
    assert np.array(cut((3, 1), (1, 0), (0.1, 1), (1, 0), **NO_PADDING)) == near([(0, 3)])  # a click joins nothing


def test_the_threshold_and_the_pause():
    stretches = (3, 0.4), (3, 0.9), (1, 0.4), (1, 0), (3, 0.9)
    assert np.array(cut(*stretches, **NO_PADDING)) == near([(3, 7), (8, 11)])
    assert np.array(cut(*stretches, **NO_PADDING, threshold=0.3, pause_seconds=1.2)) == near([(0, 11)])


@settings(max_examples=200)
@given(
    stretches=st.lists(st.tuples(st.floats(0.01, 1) | st.floats(1, 40), st.floats(0, 1)), min_size=1, max_size=25),
    shortest=st.floats(0, 10),
    leeway=st.floats(0.1, 20),
    others=st.fixed_dictionaries(dict.fromkeys(["pause_seconds", "join_seconds", "pad_seconds"], st.floats(0, 3))),
)
def test_spans_keep_to_the_lengths_and_the_file(stretches, shortest, leeway, others):
    spans = cut(*stretches, min_seconds=shortest, max_seconds=shortest + leeway, **others)
    times = [0, *np.ravel(spans), sum(seconds for seconds, _ in stretches) + 1e-6]
    assert all(earlier <= later for earlier, later in pairwise(times))
    for start, end in spans:
        assert (round(start, 3), round(end, 3)) == (start, end)
        assert max(shortest - 1e-6, 0) < round(end - start, 3) <= shortest + leeway + 1e-6


def test_six_hours_of_unbroken_speech_are_all_kept():
    row = {"speech": np.random.default_rng(0).integers(200, 256, 675_000)}
    starts, ends = np.array(speech().spans(row, 21_600)).T
    assert (starts[0], ends[-1]) == (0, 21_600)
    assert (starts[1:] == ends[:-1]).all()
    assert 2 <= (ends - starts).round(3).min() <= (ends - starts).round(3).max() <= 20


def test_the_fingerprint_has_the_weights_and_no_option(monkeypatch):
    options = {name: 0.3 for name in Speech.model_fields if name not in Speech.__base__.model_fields}
    before = fingerprint(speech())
    assert fingerprint(speech(**options)) == before
    monkeypatch.setattr(speech_module, "WEIGHTS", replace(silero.WEIGHTS, sha256="0" * 64))
    assert fingerprint(speech()) != before


@pytest.mark.parametrize("file", ["data/silero_vad.onnx", "data/gone.onnx"])
def test_other_weights_are_refused(monkeypatch, file):
    monkeypatch.setattr(silero, "WEIGHTS", replace(silero.WEIGHTS, file=file))
    with pytest.raises(TerminalError, match=f"{file} is missing, or is not the model.*silero-vad==6.3"):
        LoadedFeature(speech(), None, "cpu")


@pytest.mark.parametrize(
    ("options", "words"), [({"model": "a/b"}, "no model to choose"), ({"min_seconds": 21}, "no span can last")]
)
def test_refusals(options, words):
    with pytest.raises(ValidationError, match=words):
        speech(**options)


@pytest.mark.slow
def test_planning_needs_no_onnx_and_computing_no_torch():
    script = """
import sys
from prebake.features.cutters.speech import Speech
from prebake.features.speech_quality import SpeechQuality
kinds = Speech(kind="speech"), SpeechQuality(kind="speech_quality")
[kind.describe(None) for kind in kinds], kinds[0].spans({"speech": [255] * 100}, 3)
assert not {"onnx", "onnxruntime"} & sys.modules.keys()
[kind.load(None, "cpu") for kind in kinds]
assert not {"torch", "silero_vad", "speechmos", "librosa"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
