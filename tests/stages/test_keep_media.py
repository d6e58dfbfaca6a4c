"""`keep_media` puts each sample's own audio in its row, and never other bytes."""

import io
import time

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile

from prebake.media.audio import decode_audio
from prebake.media.kinds import AUDIO
from prebake.media.payload import Payload
from prebake.media.treatment import Treatment
from prebake.stages.assembly import kept_media, parts
from prebake.store.release import read_release
from support.project import noise, write_clip
from support.sources import audio, json_lines, write_files


@pytest.fixture
def keeping(project):
    project.add_clips(6)
    return project.configure(keep_media=True)


def test_datasets_sees_the_source_s_bytes_as_audio(keeping, hub):
    keeping.configure(publish=[{"hub": "you/baked"}]).run()
    dataset = datasets.load_dataset("you/baked")["train"]
    assert isinstance(dataset.features["audio"], datasets.Audio)
    kept = list(dataset.cast_column("audio", datasets.Audio(decode=False))["audio"])
    assert kept == [{"bytes": path.read_bytes(), "path": path.name} for path in sorted(keeping.clips.iterdir())]


@pytest.mark.parametrize(("subtype", "kept_as"), [("PCM_16", "PCM_16"), ("PCM_24", "FLOAT")])
def test_a_time_span_keeps_just_its_own_samples(project, subtype, kept_as):
    write_files(project.clips, {"all.jsonl": json_lines({"audio_filepath": "talk.flac", "offset": 1, "duration": 0.5})})
    soundfile.write(project.clips / "talk.flac", noise(0, seconds=3), 16_000, subtype)
    project.configure(sources=[{"path": "clips/all.jsonl"}], keep_media=True).run()
    [row] = project.rows().values()
    with soundfile.SoundFile(io.BytesIO(row["audio"]["bytes"])) as kept:
        assert (kept.samplerate, kept.subtype) == (16_000, kept_as)
        np.testing.assert_array_equal(kept.read(), soundfile.read(project.clips / "talk.flac")[0][16_000:24_000])


def test_a_treated_file_is_a_wav_whose_bytes_do_not_depend_on_the_clock():
    payload, treatment = Payload(audio(0, 1, format="FLAC")), Treatment(loudness=-30)
    kept = kept_media.clip_of("clips/a.flac", payload, AUDIO, treatment)
    heard = treatment.apply(decode_audio(payload))
    assert (kept.name, decode_audio(Payload(kept.data)).samples.tobytes()) == ("a.flac.wav", heard.samples.tobytes())
    time.sleep(1.05 - time.time() % 1)
    assert kept_media.clip_of("clips/a.flac", payload, AUDIO, treatment) == kept


def test_turning_it_on_or_off_computes_nothing(keeping):
    keeping.configure(keep_media=False).run()
    for keep in (True, False):
        summary = keeping.configure(keep_media=keep).run()
        assert (summary["computed"], summary["changed"]) == (0, True)
        assert ("audio" in keeping.rows()["clips/00.wav"]) == keep


def test_parts_and_row_groups_are_sized_with_the_audio(project, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 1_000_000)
    for number in range(7):
        write_clip(project.clips / f"{number}.wav", number, seconds=10)  # 320 kB
    project.configure(keep_media=True).run()
    written = read_release(project.latest).parts
    assert [part.rows for part in written] == [3, 3, 1]
    assert pq.ParquetFile(project.latest / written[0].path).num_row_groups == 3


def test_a_reused_part_reads_no_audio(keeping, monkeypatch):
    keeping.run()
    [first] = read_release(keeping.latest).parts
    read, clip_of = [], kept_media.clip_of
    monkeypatch.setattr(kept_media, "clip_of", lambda name, *rest: read.append(name) or clip_of(name, *rest))
    keeping.add_clips(1, start=6)
    keeping.run()
    assert read == ["clips/06.wav"]
    assert first in read_release(keeping.latest).parts


def test_audio_that_changes_before_merge_is_a_reject_and_returns_next_time(keeping, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 15_000)
    run = keeping.configure(max_rejected=0.5).stage("download", keeping.recipe)["run"]
    keeping.stage("precompute", run)
    changed = write_clip(keeping.clips / "03.wav", seed=99)
    (keeping.clips / "05.wav").unlink()
    keeping.stage("merge", run)
    keeping.stage("publish", run)
    assert keeping.rejects() == {"clips/03.wav": "source_changed", "clips/05.wav": "source_changed"}
    assert all(row["audio"]["bytes"] == (keeping.root / name).read_bytes() for name, row in keeping.rows().items())
    assert len(keeping.rows()) == 4
    keeping.run()
    assert keeping.rows()["clips/03.wav"]["audio"]["bytes"] == changed.read_bytes()


def test_a_clip_too_large_for_a_row_is_a_reject(keeping, monkeypatch):
    monkeypatch.setattr(kept_media, "MAX_KEPT_BYTES", (keeping.clips / "04.wav").stat().st_size)
    assert "`max_rejected`" in keeping.refusal()
    keeping.configure(max_rejected=0.5).run()
    assert keeping.rejects() == {"clips/05.wav": "too_large"}


def test_a_source_column_of_the_same_name_is_refused(keeping):
    keeping.configure(sources=[{"path": "clips", "constants": {"audio": "studio"}}])
    assert "both give the column 'audio'" in keeping.refusal()
