"""Every file is used or counted, under its own name and in its own split."""

import itertools

import numpy as np
import pytest

from prebake.media.image import decode_image, is_image
from support.pictures import picture, saved
from support.project import invoke
from support.sources import Scan, audio, following, json_lines, refusal, speech_parquet, write_files

FRAMES = [{"kind": "frames"}]


@pytest.mark.parametrize("form", ["BMP", "GIF", "TIFF", "AVIF", "JPEG2000", "PPM", "TGA", "PCX", "QOI", "SGI"])
def test_the_images_that_pillow_reads(form):
    data = saved(original := np.full_like(picture(), (200, 90, 30)), form)
    assert is_image(data[:12])
    assert np.abs(decode_image(data).astype(int) - original).max() < 8


def test_every_file_is_used_or_counted(project):
    images = ["a.png", "b.bmp", "c.gif", "d.jfif", "app/e.png"]
    others = {"a.caption": "a cat", "f.heic": "", "g.wav": "", "app/release.json": '{"version": 2}'}
    write_files(project.clips, dict.fromkeys(images, "x") | others)
    scan = Scan(project, features=FRAMES)
    assert scan.texts == dict.fromkeys(images) | {"a.png": "a cat"}
    assert scan.source.skipped == {"other_file": 2, "other_media": 1}
    assert scan.source.examples == {"other_file": ["app/release.json", "f.heic"], "other_media": ["g.wav"]}


def test_a_release_within_the_source_is_not_listed(project):
    project.configure(publish=[{"path": "old"}]).add_clips(1)
    project.run()
    (project.root / "old").rename(project.clips / "old")
    assert not [
        name for name in Scan(project).source.examples.get("other_file", []) if "/data/" in name or ".md" in name
    ]


def test_links_between_siblings_add_no_rows(project):
    write_files(project.clips, {f"{name}/1.wav": seed for seed, name in enumerate("abcdef")})
    for one, other in itertools.permutations("abcdef", 2):
        (project.clips / one / f"to_{other}").symlink_to(f"../{other}")
    scan = Scan(project)
    assert (list(scan.rows), scan.source.skipped) == ([f"{name}/1.wav" for name in "abcdef"], {"linked_again": 30})
    write_files(project.clips, {"metadata.csv": "a/to_b/1.wav|Through a link.\n"})
    assert list(Scan(project).rows) == ["a/to_b/1.wav"]


@pytest.mark.parametrize(
    ("paths", "files", "found"),
    [
        (["/old/ann/1.wav", "/old/ann/2.wav"], ["x/ann/2.wav", "x/bo/1.wav"], {"x/ann/2.wav": "1"}),
        (["/old/ann/1.wav", "/old/bo/2.wav"], ["x/bo/1.wav", "x/bo/2.wav"], {"x/bo/2.wav": "1"}),
        (["/old/ann/wav/1.wav", "/old/bo/wav/1.wav"], ["x/bo/wav/1.wav"], {"x/bo/wav/1.wav": "1"}),
        (["/old/ann/1.wav", "/old/bo/1.wav", "/old/bo/2.wav"], ["1.wav", "2.wav"], {"2.wav": "2"}),
        (["/old/ann/1.wav", "/old/bo/2.wav"], ["1.wav", "2.wav"], {"1.wav": "0", "2.wav": "1"}),
        (["/old/ann/1.wav"], ["renamed/1.wav"], {"renamed/1.wav": "0"}),
    ],
)
def test_another_machine_s_path_takes_no_namesake(project, paths, files, found):
    rows = ({"audio_filepath": path, "text": str(number)} for number, path in enumerate(paths))
    write_files(project.clips, {name: seed for seed, name in enumerate(files)} | {"manifest.json": json_lines(*rows)})
    scan = Scan(project)
    assert (scan.texts, len(scan.rejects)) == (found, len(paths) - len(found))
    assert ("by its name alone" in scan.guesses) == ("renamed/1.wav" in found)


@pytest.mark.parametrize(
    ("cell", "name"),
    [(" door.wav", "clips/ door.wav"), ("clips/ door.wav", "clips/ door.wav"), ("clips/ door.wav", "clips/door.wav")],
)
def test_a_space_at_the_start_of_a_name(project, cell, name):
    write_files(project.clips, {f"en/{name}": 0, "en/metadata.csv": f"file_name,text\n{cell},one\n"})
    assert Scan(project).texts == {f"en/{name}": "one"}


def lists(train, other):
    return {train: "a.wav|One clip.", other: "b.wav|Two clips.", "a.wav": 0, "b.wav": 1}


@pytest.mark.parametrize(
    ("files", "split"),
    [
        (lists("train_filelist.txt", "val_filelist.txt"), "validation"),
        (lists("train_filelist.txt", "val_list.txt"), "validation"),
        (lists("ljs_audio_text_train_filelist.txt", "ljs_audio_text_test_filelist.txt"), "test"),
        ({"a.wav": 0, "b.wav": 1, "testing_list.txt": "b.wav\n"}, "test"),
        ({"a.wav": 0, "a.txt": "One clip.", "b.wav": 1, "val_list.txt": "b.wav|Two clips."}, "validation"),
        ({"train2017/a.wav": 0, "val2017/b.wav": 1}, "validation"),
        ({"a.wav": 0, "x/test_set/b.wav": 1}, "test"),
        ({"TrainData/a.wav": 0, "TestData/b.wav": 1}, "test"),
        ({"train/a.wav": 0, "test_seen/b.wav": 1}, "test"),
        (lists("metadata.csv", "val_list.txt"), "validation"),
        ({"clean_trainset_28spk_wav/a.wav": 0, "clean_testset_wav/b.wav": 1}, "test"),
        ({"a.wav": 0, "test-drive/b.wav": 1}, "train"),
    ],
)
def test_a_split_by_a_loose_name_is_said(project, files, split):
    write_files(project.clips, files)
    scan = Scan(project)
    assert {name[-5]: each for name, each in scan.splits.items()} == {"a": "train", "b": split}
    told = Scan(project, source := following(scan.guesses, "as_split"))
    assert (told.splits, told.guesses) == (scan.splits, "")
    source["as_split"] = dict.fromkeys(source["as_split"], "extra")
    assert set(Scan(project, source).splits.values()) == {"train", "extra"}


def test_a_held_out_list_moves_rows_of_the_main_table(project):
    write_files(project.clips, lists("metadata.csv", "val_list.txt") | {"metadata.csv": "a|One clip.\nb|Two clips."})
    scan = Scan(project)
    assert scan.splits == {"a.wav": "train", "b.wav": "validation"}
    assert "puts 1 row of another table in 'validation'" in scan.guesses


def test_lists_give_splits_on_the_hub_too(project, hub):
    files = lists("ljs_train_filelist.txt", "ljs_val_filelist.txt")
    hub.seed(
        "someone/lists", {name: audio(each) if name.endswith("wav") else each.encode() for name, each in files.items()}
    )
    assert Scan(project, {"hub": "someone/lists"}).splits == {"a.wav": "train", "b.wav": "validation"}


def test_a_source_is_told_its_split(project):
    project.add_clips(1)
    source = following(refusal(project, {"path": "clips", "split": "test"}), "as_split")
    assert Scan(project, source).splits == {"00.wav": "test"}


def test_a_capture_s_name_gives_its_split(project):
    write_files(project.clips, {"transforms_test.json": "{}"})
    scan = Scan(project, {"path": "clips/transforms_test.json"}, features=[{"kind": "multiview"}])
    assert scan.splits == {"transforms_test.json": "test"}


@pytest.mark.parametrize(
    ("prefixes", "splits"), [(["mydata"], {"train"}), (["test"], {"test"}), (["hindi", "tamil"], {"hindi", "tamil"})]
)
def test_a_corpus_s_name_is_no_split(project, prefixes, splits):
    write_files(
        project.clips, {f"{each}-00000-of-00002.parquet": speech_parquet([n]) for n, each in enumerate(prefixes)}
    )
    assert set(Scan(project).splits.values()) == splits


def test_no_two_splits_merge(project):
    def table(*splits):
        rows = ({"file_name": f"{n}.wav", "split": split} for n, split in enumerate(splits))
        write_files(project.clips, {f"{n}.wav": n for n in range(4)} | {"metadata.jsonl": json_lines(*rows)})
        return project

    splits = list(Scan(table("snr+5", "snr-5", "काला", "कुली")).splits.values())
    assert (splits[:2], len(set(splits))) == (["snr_plus_5", "snr_5"], 4)
    source = following(refusal(table("snr<5", "snr>5")), "as_split")
    assert list(Scan(project, source).splits.values()) == ["snr_5", "snr_5_2"]


def test_shares_that_surprise_are_warned_of(project):
    write_files(project.clips, {"train/ann_1.wav": 0, "test/bo_1.wav": 1})
    source = {"path": "clips", "fields": "{speaker}_{take}"}
    project.configure(sources=[source], splits={"by": "speaker", "validation": 0.001})
    log = invoke("run", project.recipe).stderr
    assert all(words in log for words in ("puts no row in 'validation'", "moves 1 row of its own split 'test'"))
    assert set(Scan(project, source).splits.values()) == {"train"}
    assert Scan(project, source | following(log[log.index("moves") :], "splits")).splits["test/bo_1.wav"] == "test"
