"""recipes/hindi-tts.yaml, against a loopback Hub that serves a stand-in source and a seeded NanoCodec."""

import shutil

import datasets
import numpy as np
import pytest
from nemo.collections.tts.models import AudioCodecModel

from prebake.doctor.seeded.nano import RATE
from prebake.yaml_file import read_yaml
from support.nano import library_tokens
from support.project import ROOT
from support.sources import parquet
from support.speech import DEMO_CLIPS, agreement, read_at, tokens_of

pytestmark = pytest.mark.models

RECIPE = ROOT / "recipes" / "hindi-tts.yaml"
TEXTS = ["नमस्ते दुनिया", "आज मौसम अच्छा है।", "धन्यवाद"]
LAYERS = [f"nano_layer_{number}" for number in range(1, 5)]


def test_the_recipe_gives_the_codec_s_tokens_beside_text_and_speaker(project, hub, nano_codec):
    clips = DEMO_CLIPS[: len(TEXTS)]
    cells = [{"bytes": path.read_bytes(), "path": path.name} for path in clips]
    source = {
        "data/train-00000-of-00001.parquet": parquet({"audio": cells, "transcription": TEXTS}),
        "data/test-00000-of-00001.parquet": parquet({"audio": cells[:1], "transcription": ["left out"]}),
    }
    hub.seed("SayantanJoker/original_data_hindi_tts", source)
    model = "nemo-nano-codec-22khz-0.6kbps-12.5fps"
    hub.seed(f"nvidia/{model}", {f"{model}.nemo": nano_codec.read_bytes(), "README.md": "A codec"}, kind="model")
    shutil.copy(RECIPE, project.recipe)
    assert project.run()["computed"] == len(clips)

    # As its last comment says.
    project.recipe.write_text(RECIPE.read_text().replace("# - hub:", "- hub:"))
    assert project.run()["computed"] == 0
    [rows] = datasets.load_dataset(read_yaml(project.recipe)["publish"][1]["hub"]).values()
    assert rows.column_names == ["id", "text", "file_name", "speaker", *LAYERS, "encoded_len"]
    assert (list(rows["text"]), set(rows["speaker"])) == (TEXTS, {"hindi_female"})
    library = AudioCodecModel.restore_from(str(nano_codec), map_location="cpu").eval()
    expected = [library_tokens(library, read_at(path, RATE)) for path in clips]
    assert agreement([tokens_of(row) for row in rows], expected) == 1
    assert list(rows["encoded_len"]) == [tokens.shape[1] for tokens in expected]
    assert len(np.unique(expected[0])) > 10
