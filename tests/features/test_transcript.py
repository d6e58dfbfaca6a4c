"""`transcript`'s options and models, on small seeded Whispers."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from prebake.errors import TerminalError
from prebake.features.speech.languages import language_code
from prebake.features.speech.whisper import Whisper
from prebake.features.transcript import Transcript
from prebake.features.tuning import onednn
from prebake.recipe import load_recipe
from support.speech import DEMO_CLIPS, read_at
from support.whisper import hear, library_hears, save_whisper, transcriber

CLIPS = [read_at(path, 16_000)[:length] for path, length in zip(DEMO_CLIPS, [40_000, 9_000, 25_000], strict=False)]


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    save_whisper(folder := tmp_path_factory.mktemp("whisper"))
    return folder


@pytest.fixture
def folder(seeded, project):
    project.add_clips(1)
    return shutil.copytree(seeded, project.root / "whisper")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def described(folder, **options):
    return Transcript(kind="transcript", model=str(folder), **options).describe(folder)


@pytest.mark.parametrize(
    ("tuning", "batch_seconds", "device"),
    [("off", None, "cpu"), ("", None, "cpu"), ("", 90, "cpu"), pytest.param("", None, "cuda", marks=pytest.mark.gpu)],
)
@pytest.mark.parametrize("language", [None, "Cantonese"])
def test_every_path_hears_what_the_library_does(seeded, monkeypatch, tuning, batch_seconds, device, language):
    monkeypatch.setenv("PREBAKE_TUNING", tuning)
    encoder = transcriber(seeded, device, batch_seconds=batch_seconds, language=language)
    is_lone = not batch_seconds and device == "cpu"
    assert bool(encoder.batch_seconds) != is_lone  # these two show that the self-checks passed
    assert bool(encoder.lanes) == (is_lone and not tuning and onednn.suits_this_cpu())
    rows, expected = hear(encoder, *CLIPS), library_hears(seeded, CLIPS, language=language)
    assert [row["heard"] for row in rows] == expected
    assert len(set(expected)) > 1
    assert not language or {row["heard_language"] for row in rows} == {"yue"}


def test_an_english_only_model_is_given_no_language(tmp_path):
    save_whisper(tmp_path, multilingual=False)
    [row] = hear(transcriber(tmp_path), CLIPS[0])
    assert [row["heard"], row["heard_language"]] == [*library_hears(tmp_path, CLIPS[:1]), "en"]
    assert described(tmp_path).settings == described(tmp_path, language="English").settings
    with pytest.raises(TerminalError, match=r"does not know `language: hi`\. It knows en\."):
        described(tmp_path, language="hi")


def test_a_tuned_model_keeps_its_language_and_loses_its_sampling(folder):
    expected = library_hears(folder, CLIPS[:1], language="hi")
    edit(folder / "generation_config.json", language="hindi", do_sample=True, repetition_penalty=9.0)
    [row] = hear(transcriber(folder), CLIPS[0])
    assert [row["heard"], row["heard_language"]] == [*expected, "hi"]


def test_bfloat16_is_served(seeded):
    assert hear(transcriber(seeded, precision="bfloat16"), CLIPS[0])[0]["heard"]


def test_running_out_of_memory_halves_the_windows_and_changes_no_row(seeded, monkeypatch):
    encoder, encode = transcriber(seeded, batch_seconds=120), Whisper.encode
    expected = [row["heard"] for row in hear(encoder, *CLIPS)]

    def encode_one(whisper, windows):
        if len(windows) > 1:
            raise torch.OutOfMemoryError
        return encode(whisper, windows)

    monkeypatch.setattr(Whisper, "encode", encode_one)
    assert [row["heard"] for row in hear(encoder, *CLIPS)] == expected


def test_languages_are_taken_as_people_type_them():
    assert {name: language_code(name) for name in TO_LANGUAGE_CODE} == TO_LANGUAGE_CODE
    assert all(language_code(code) == code for code in TO_LANGUAGE_CODE.values())
    typed = {"HI": "hi", " Hindi ": "hi", "pt-BR": "pt", "zh_Hans_CN": "zh", "nb": "no", "<|de|>": "de", "Auto": None}
    assert {each: language_code(each) for each in typed} == typed


def test_a_bare_no_is_norwegian(project, folder):
    project.configure(features=[{"kind": "transcript", "model": "whisper", "language": "no"}])
    project.recipe.write_text(project.recipe.read_text().replace("'no'", "no"))
    assert load_recipe(project.recipe).features[0].language == "no"


@pytest.mark.parametrize(
    ("language", "message"),
    [
        ("hindu", "Did you mean 'hindi'?"),
        ("jp", "no language 'jp'. Give its name"),
        (False, "For Norwegian write 'no'"),
        (["en", "hi"], "Give one code or name"),
        ("de", "It knows en, hi, no, yue."),
    ],
)
def test_an_unknown_language_is_refused(project, folder, language, message):
    project.configure(features=[{"kind": "transcript", "model": "whisper", "language": language}])
    assert message in project.refusal()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("config.json", {"model_type": "mimi"}, "describes a 'mimi' model"),
        ("config.json", {"max_source_positions": 500}, "hears 10 s at once"),
        ("config.json", {"decoder_layers": 2}, "missing, such as model.decoder.layers.1"),
        ("config.json", {"encoder_layers": 1}, "unexpected, such as encoder.layers.1"),
        ("config.json", "cut", "config.json is damaged"),
        ("model.safetensors", "cut", "are damaged"),
        ("model.safetensors", "gone", "has no config.json with weights"),
        ("tokenizer.json", "cut", "is damaged"),
        ("tokenizer.json", "gone", "has no tokenizer.json"),
        ("generation_config.json", "gone", "has no generation_config.json"),
        ("generation_config.json", {"lang_to_id": 5}, "generation_config.json is damaged"),
        ("generation_config.json", {"no_timestamps_token_id": 260}, "not of one Whisper"),
    ],
)
def test_a_damaged_model_is_refused(folder, name, damage, message):
    path = folder / name
    if damage == "gone":
        path.unlink()
    elif damage == "cut":
        path.write_bytes(path.read_bytes()[:-99])
    else:
        edit(path, **damage)
    with pytest.raises(TerminalError, match=message):
        transcriber(folder)


def test_only_the_files_that_shape_the_text_are_fetched():
    wanted = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    others = ["README.md", "flax_model.msgpack", "merges.txt", "normalizer.json", "pytorch_model.bin", "vocab.json"]
    assert sorted(Transcript(kind="transcript").model_files(others + wanted)) == wanted


def test_planning_imports_no_torch(seeded):
    code = (
        "import sys, pathlib, pyarrow; from prebake.features.transcript import Transcript;"
        "spec = Transcript(kind='transcript', model=sys.argv[1]).describe(pathlib.Path(sys.argv[1]));"
        "spec.columns[-1].derive(pyarrow.table({'text': ['a'], 'heard': ['b']})); print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", code, seeded], text=True).split()
    assert {"torch", "transformers", "rapidfuzz"} & set(imported) == {"rapidfuzz"}
