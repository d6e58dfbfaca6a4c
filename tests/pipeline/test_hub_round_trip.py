"""From the Hub, to the Hub, and back through `datasets`."""

import io

import datasets
import pytest
import soundfile

from prebake_stand_in import peaks
from support.sources import audio, parquet, speech_parquet

SOURCE, BAKED = "someone/speech", "you/baked"


def test_hub_in_hub_out_and_load_dataset_back(project, hub):
    splits = {"train": range(6), "test": range(6, 8)}
    files = {f"data/{split}-00000-of-00001.parquet": speech_parquet(seeds) for split, seeds in splits.items()}
    revision = hub.seed(SOURCE, files, private=True)
    project.configure(sources=[{"hub": SOURCE}], publish=[{"hub": BAKED}], keep_media=True).run()

    for streaming in (False, True):
        loaded = datasets.load_dataset(BAKED, streaming=streaming).cast_column("audio", datasets.Audio(decode=False))
        assert list(loaded) == list(splits)
        for split, seeds in splits.items():
            rows = [(row["text"], row["audio"]["bytes"], row["peaks"]) for row in loaded[split]]
            assert rows == [(f"clip {seed}", audio(seed), expected_peaks(audio(seed))) for seed in seeds]
    assert revision.encode() in hub.repo(BAKED).files["README.md"]
    hub.requests.clear()
    summary = project.run()
    assert (summary["computed"], summary["changed"]) == (0, False)
    assert hub.seen(r"PUT|/commit/|\.parquet") == []


@pytest.mark.slow
def test_adding_one_percent_to_ten_thousand_rows_uploads_under_five_percent(project, hub):
    def bytes_uploaded_for(seeds):
        cells = [{"bytes": audio(seed, seconds=0.005), "path": None} for seed in seeds]
        table = parquet({"audio": cells, "text": [f"clip {seed}" for seed in seeds]}, group_rows=1000)
        hub.seed(SOURCE, {f"data/train-{seeds[0]}.parquet": table})
        hub.requests.clear()
        assert project.run()["computed"] == len(seeds)
        return sum(request.uploaded for request in hub.requests)

    project.configure(sources=[{"hub": SOURCE}], publish=[{"hub": BAKED}])
    first = bytes_uploaded_for(range(10_000))
    assert bytes_uploaded_for(range(10_000, 10_100)) < 0.05 * first
    assert len(datasets.load_dataset(BAKED)["train"]) == 10_100


def expected_peaks(data):
    return peaks(soundfile.read(io.BytesIO(data), dtype="float32")[0]).tolist()
