"""What the usual tools do after the edits that cost prebake 0 and 1 in test_once.py. docs/recipes.md cites this."""

import datasets
import lhotse
import numpy as np
import pytest

from support.project import write_clip

pytestmark = pytest.mark.models


def test_datasets_map_redoes_everything(project):
    clips, journal, cache = project.add_clips(5), project.root / "journal", str(project.root / "cache")

    def encode(row):
        with journal.open("a") as file:
            file.write("x")
        return {"length": len(row["audio"])}

    def computed(texts):
        journal.write_text("")
        table = str(project.root / "rows.parquet")
        datasets.Dataset.from_dict({"audio": [clip.read_bytes() for clip in clips], "text": texts}).to_parquet(table)
        datasets.load_dataset("parquet", data_files=table, cache_dir=cache)["train"].map(encode)
        return len(journal.read_text())

    assert computed(list("abcde")) == 5
    assert computed(list("abcdX")) == 5
    write_clip(clips[0], seed=99)
    assert computed(list("abcdX")) == 5


def test_lhotse_keeps_the_stale_row(project):
    clips = project.add_clips(2)

    def first_row(text, folder="resumed"):
        cuts = [lhotse.Recording.from_file(clip).to_cut() for clip in clips]
        for cut in cuts:
            cut.supervisions = [lhotse.SupervisionSegment(cut.id, cut.recording_id, 0, cut.duration, text=text)]
        stored = lhotse.CutSet.from_cuts(cuts).compute_and_store_features_batch(
            lhotse.Fbank(),
            storage_path=project.root / folder,
            manifest_path=project.root / f"{folder}.jsonl",
            storage_type=lhotse.NumpyFilesWriter,
            num_workers=0,
        )
        cut = next(cut for cut in stored if cut.recording_id == "00")
        return cut.supervisions[0].text, cut.load_features()

    _, before = first_row("before")
    write_clip(clips[0], seed=99)
    text, features = first_row("after")
    assert text == "before"
    assert np.array_equal(features, before)
    assert not np.array_equal(first_row("after", folder="fresh")[1], before)
