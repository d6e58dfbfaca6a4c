"""`prebake verify --recipe` computes a sample again, and tells disagreement from a source that has changed."""

import os
import shutil
import sys
import time

import numpy as np
import pyarrow as pa
import pytest

import prebake_stand_in
from prebake.features import Column, Feature
from prebake.features.codec_tokens import CodecTokens
from prebake.store.cells import cell_of
from prebake.verify.agreement import Agreement
from prebake.verify.round_trip import RoundTrip, word_errors, words_of
from prebake.verify.tolerance import FLOAT32, tolerance_of
from support.clips import noise_frames, write_lossless
from support.project import invoke, write_clip
from support.releases import CODES, STATES, publish


@pytest.fixture
def baked(project):
    project.add_clips(5)
    project.run()
    return project


def verify(project, *flags, status=0):
    result = invoke("verify", project.latest, "--recipe", project.recipe, *flags)
    assert result.exit_code == status, result.output
    return result.output


def test_it_reports_tokens_and_cosines_for_each_feature(project):
    said = verify(publish(project, [2, 3], [STATES, CODES | {"prefix": "c_"}]))
    assert "plain_states agrees with the plain path on a sample of 5 rows: the lowest frame cosine is 1.000000" in said
    assert "c_plain_codes agrees with the plain path on a sample of 5 rows: 100% of 121 tokens are equal" in said


def test_the_sample_is_seeded_and_goes_one_clip_at_a_time_with_tuning_off(baked, monkeypatch):
    encode, batches = prebake_stand_in.LoudnessEncoder.encode, []

    def watched(self, batch):
        assert (len(batch), os.environ["PREBAKE_TUNING"]) == (1, "off")
        batches.append(len(batch[0].samples))
        return encode(self, batch)

    monkeypatch.setattr(prebake_stand_in.LoudnessEncoder, "encode", watched)
    baked.configure(features=[{"kind": "loudness", "batch_seconds": 60}])
    for seed in (0, 0, 1):
        verify(baked, "--samples", 2, "--seed", seed)
    assert batches[:2] == batches[2:4] != batches[4:]
    assert "PREBAKE_TUNING" not in os.environ


def test_a_fast_path_that_is_wrong_fails(project, monkeypatch):
    peaks = prebake_stand_in.peaks
    monkeypatch.setattr(prebake_stand_in, "peaks", lambda x: peaks(x) * (1 if os.getenv("PREBAKE_TUNING") else 1.1))
    project.add_clips(2)
    project.run()
    assert invoke("verify", project.latest).exit_code == 0
    said = verify(project, status=65)
    assert "loudness DISAGREES" in said
    assert "clips/01.wav: peaks has a frame whose norm is over 2% off" in said


def test_a_row_on_which_the_feature_now_raises_is_named(project):
    project.configure(features=[{"kind": "frail"}]).add_clips(1)
    project.run()
    said = verify(project.configure(features=[{"kind": "frail", "on": "all"}]), status=65)
    assert "clips/00.wav" in said
    assert "raised ZeroDivisionError" in said


def test_sources_that_changed_are_said_and_not_counted(baked):
    write_clip(baked.clips / "01.wav", 99, seconds=1)
    (baked.clips / "02.wav").unlink()
    said = verify(baked)
    assert "clips/01.wav has changed since the release\n  clips/02.wav is no longer in its source" in said
    assert "agrees with the plain path on a sample of 3 rows" in said


def test_without_the_run_a_newer_file_excuses_a_few_rows_but_never_most(baked):
    def change(name):
        os.utime(write_clip(baked.clips / name, 99, seconds=1), (time.time() + 60,) * 2)

    shutil.rmtree(baked.workspace)
    change("01.wav")
    assert "clips/01.wav differs, and its file is newer than the release" in verify(baked)
    change("02.wav"), change("03.wav")
    assert "nothing is confirmed" in verify(baked, status=65)


def test_a_hub_source_is_read_at_the_releases_commit(project, hub):
    project.add_clips(2)
    hub.seed("you/clips", project.clips)
    project.configure(sources=[{"hub": "you/clips"}]).run()
    hub.seed("you/clips", {"00.wav": None, "01.wav": (project.clips / "00.wav").read_bytes()})
    shutil.rmtree(project.workspace)
    assert "agrees with the plain path on a sample of 2 rows" in verify(project)


def test_a_preview_of_frames_is_recomputed(project):
    for seed in range(2):
        write_lossless(project.clips / f"{seed}.mkv", noise_frames(3, seed=seed))
    project.configure(features=[{"kind": "frames", "resolution": "original"}])
    [project.latest] = project.run("--limit", 1)["locations"]
    assert "frames agrees with the plain path on a sample of 1 row." in verify(project)


def test_what_cannot_be_checked_is_refused(baked):
    assert "Add --recipe" in invoke("verify", baked.latest, "--round-trip").stderr
    assert "is for codec tokens" in verify(baked, "--round-trip", status=65)
    baked.configure(features=[{"kind": "loudness", "gain": 2}])
    assert "gain was 1.0, and is 2.0" in verify(baked, status=65)
    assert "which the recipe lacks" in verify(baked.configure(features=[CODES]), status=65)


def test_it_runs_in_the_worker_python_and_gives_its_status(baked, monkeypatch, capfd):
    python = baked.root / "python"
    python.write_text(f'#!/bin/sh\necho "In the worker"\n"{sys.executable}" "$@" && exit 65\n')
    python.chmod(0o755)
    monkeypatch.setenv("PREBAKE_WORKER_PYTHON", str(python))
    verify(baked, "--samples", 3, status=65)
    said = capfd.readouterr().out
    assert said.startswith("In the worker")
    assert "agrees with the plain path on a sample of 3 rows" in said


def compared(stored, fresh, kind, **stated):
    return Agreement.of_row(
        "f", "id", [(Column("column", kind, "", **stated), cell_of(stored, kind), cell_of(fresh, kind))]
    )


@pytest.mark.parametrize(("wrong", "agrees"), [(1, True), (2, False)])
def test_one_token_in_a_thousand_may_differ(wrong, agrees):
    tokens = np.arange(1000, dtype=np.int32)
    assert compared(tokens, tokens + (tokens < wrong), pa.list_(pa.int32())).agrees is agrees


@pytest.mark.parametrize(("precision", "most"), [("float32", 1), ("tf32", 150), ("bfloat16", 600)])
def test_a_lower_precision_may_change_more_tokens(precision, most):
    tolerance = tolerance_of(CodecTokens(kind="codec_tokens", precision=precision))
    totals = [Agreement("f", 1, 1000, 1000 - wrong, tolerance=tolerance) for wrong in (most, most + 1)]
    assert [each.agrees for each in totals] == [True, False]


def test_another_package_s_precision_loosens_nothing():
    class Own(Feature):
        precision: str = "bfloat16"

    assert tolerance_of(Own(kind="own")) == FLOAT32


def test_a_large_sample_hides_no_wrong_row():
    total = Agreement("f", 1, 100_000, 100_000)
    total.include(compared([1, 2, 3], [1, 0, 0], pa.list_(pa.int32())))
    assert not total.agrees


def test_one_wrong_frame_disagrees_and_rounding_does_not():
    kind, states = pa.list_(pa.list_(pa.float16(), 8)), np.random.default_rng(0).normal(size=(500, 8))
    states[0] = 0
    stored = states.astype(np.float16)
    assert compared(stored, (states + 2e-4).astype(np.float16), kind).agrees
    assert not compared(stored, stored[1:], kind).agrees
    states[-1] += 0.2
    assert not compared(stored, states.astype(np.float16), kind).agrees


def test_a_score_may_move_by_a_little_of_its_range():
    assert compared(3.0, 3.015, pa.float32(), bounds=(0, 5)).agrees
    assert not compared(3.0, 3.03, pa.float32(), bounds=(0, 5)).agrees
    assert not compared(3.0, 3.015, pa.float32()).agrees


def test_a_transcript_may_differ_in_a_rare_word_and_a_label_may_not():
    words = " ".join(map(str, range(60)))
    assert compared(words, words + " more", pa.string(), fills_text=True).agrees
    assert not compared(words, words + " more", pa.string()).agrees
    assert not compared(words, words + " two more", pa.string(), fills_text=True).agrees
    assert compared("", "thank you", pa.string(), fills_text=True).disagreements


def test_words_are_counted_without_case_or_punctuation():
    assert words_of("Don't, SIR—नमस्ते 日本") == ["dont", "sir", "नमस्ते", "日", "本"]
    assert [word_errors(list("abcd"), list(heard)) for heard in ("abcd", "acd", "xabcx", "", "x" * 9)] == [
        0,
        1,
        2,
        4,
        4,
    ]


@pytest.mark.parametrize(
    ("original", "decoded", "agrees", "said"),
    [("a b c d", "a b c x", True, "keeps"), ("a b c d", "x", False, "LOSES"), ("x", "x", True, "shows nothing")],
)
def test_a_round_trip_is_judged_against_the_original_audio(original, decoded, agrees, said):
    result = RoundTrip("f")
    result.add("A b, c d.", original, decoded)
    assert (result.agrees, said in str(result)) == (agrees, True)


@pytest.mark.slow
def test_real_speech_comes_back_through_mimi_and_whisper(project, shared_data):
    features = [{"kind": "codec_tokens", "model": "kyutai/mimi", "codebooks": 8}]
    project.configure(sources=[{"path": shared_data / "speech/ljspeech"}], features=features)
    [project.latest] = project.run("--limit", 2)["locations"]
    said = verify(project, "--round-trip")
    assert "codec_tokens agrees with the plain path on a sample of 2 rows" in said
    assert "codec_tokens keeps the words" in said
