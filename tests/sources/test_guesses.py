"""The right text from tables as corpora have them; and each guess is said, with a key that settles it."""

import json

import pytest

from prebake.options import suggest
from prebake.recipe import load_recipe
from prebake.store import digests
from support.project import invoke
from support.sources import Scan, following, json_lines, refusal, tar, write_files

KETTLE, CHINESE, HINDI = "The kettle is on.", "水烧开了。", "पानी उबल रहा है | चाय बनाओ |"


def corpus(project, table, name="metadata.csv", **files):
    write_files(project.clips, {"wavs/a1.wav": 0, "wavs/a2.wav": 1, name: table} | files)
    return project


HEADERLESS = {
    f"wavs/a1.wav|anna|EN|{KETTLE}": KETTLE,
    f"a1.wav||ZH|{CHINESE}": CHINESE,
    f"a1.wav|张三|ZH|{CHINESE}": CHINESE,
    f"wavs/a1.wav|88|{KETTLE}": KETTLE,
    "a1|88|the kettle is on": "the kettle is on",
    f"a1|Mary Ann Smith|{KETTLE}": KETTLE,
    f"wavs/a1.wav|{KETTLE}|3": KETTLE,
    f"wavs/a1.wav\t1.52\tp225\t{KETTLE}": KETTLE,
    f"wavs/a1.wav|mels/a1.npy|{KETTLE}": KETTLE,
    f"spk_1|wavs/a1.wav|{KETTLE}": KETTLE,
    "wavs/a1.wav,anna,Well, it is on.": "Well, it is on.",
    "a1|anna|yes\na2|anna|no": "yes",
    f"a1|{CHINESE}|shui3 shao1 kai1 le5": CHINESE,
    f"a1|ram|{HINDI}": HINDI,
    f"a1|{HINDI[:-2]}|7": HINDI[:-2],
    f"a1.wav|anna|EN| {KETTLE}": f" {KETTLE}",
    "a1|你好|ni3 hao3": "你好",
    f"a1|Speaker A|{KETTLE}": KETTLE,
    "a1|{DH AH0 K EH1 T AH0 L}|the kettle": "the kettle",
    "a1|Mary Ann Smith|Yes.": "Yes.",
    "a1|OK": "OK",
    "wavs/a1.wav|yes": "yes",
    "wavs/a1.wav|1": None,
    "wavs/a1.wav|spk01|EN": None,
}


@pytest.mark.parametrize(("table", "text"), HEADERLESS.items())
def test_the_text_of_a_table_with_no_header(project, table, text):
    scan = Scan(corpus(project, table))
    assert scan.texts["wavs/a1.wav"] == text
    assert repr(text or table) in scan.guesses
    told = Scan(project, following(scan.guesses, "columns"))
    assert (told.rows, told.guesses) == (scan.rows, "")


@pytest.mark.parametrize(
    ("table", "text"),
    [
        (f"a1|{KETTLE}", KETTLE),
        ("a1|In 1455. |In fourteen fifty-five. \na2|Then|Then\na3|Now", "In 1455. "),
        ("a1|77|seventy seven\na2|12|twelve", "77"),
        ("a1|77|77\na2|12|12", "77"),
        ("file_name,text\na1.wav,notes.txt", "notes.txt"),
        (f"a1|{HINDI}\na2|हाँ जी |", HINDI),
        ("a1|पानी उबल रहा है |", "पानी उबल रहा है |"),
        (f"file_name|text\na1|{HINDI}", HINDI),
        ("a1|पानी उबल रहा है|चाय बनाओ|\na2|हाँ जी|", "पानी उबल रहा है|चाय बनाओ|"),
        (f"a1|{KETTLE} |\na2|Good night.", f"{KETTLE} "),
        ("a1|See a/b at example.com", "See a/b at example.com"),
        ("wavs/a1.wav,txt/a1.txt", KETTLE),
        ("file_name,text\na1.wav,txt/a1.txt", KETTLE),
        ('file_name,text\na1.wav,"Files on screen:\nlogo.png, then a list"', "Files on screen:\nlogo.png, then a list"),
        ('file_name,text\na1.wav,"Play:\nintro.wav,outro.wav"', "Play:\nintro.wav,outro.wav"),
        ('file_name,text\na1.wav,"Play:\na2.wav,twice"\na2.wav,two', "Play:\na2.wav,twice"),
        ('file_name\ttext\na1.wav\t"One:\nleft\tright"', "One:\nleft\tright"),
    ],
)
def test_text_that_needs_no_guess(project, table, text):
    scan = Scan(corpus(project, table, **{"txt/a1.txt": f"{KETTLE}\n"}))
    assert (scan.texts["wavs/a1.wav"], scan.guesses) == (text, "")


def test_a_toss_up_is_refused_and_older_advice_still_holds(project):
    message = refusal(corpus(project, "a1|anna|yes\na2|bo|no\n"))
    assert "column 2 ('anna') or column 3 ('yes')" in message
    for source in (following(message, "columns"), {"path": "clips", "columns": {"text": "normalized_text"}}):
        assert Scan(project, source).texts == {"wavs/a1.wav": "yes", "wavs/a2.wav": "no"}


def test_transcripts_that_a_column_names(project):
    scan = Scan(corpus(project, "wav,txt_path\na1.wav,txt/1.txt\na2.wav,txt/2.txt\n", **{"txt/1.txt": KETTLE}))
    assert (scan.texts, scan.rejects) == ({"wavs/a1.wav": KETTLE}, {"wavs/a2.wav": "missing_file"})
    assert Scan(project, following(scan.guesses, "columns")).rows == scan.rows


@pytest.mark.parametrize(
    ("files", "texts"),
    [
        ({"asr/slicer_opt.list": f"output/wavs/a.wav|opt|ZH|{CHINESE}"}, {"wavs/a.wav": CHINESE}),
        ({"wavs/a.TXT": f"0 16000 {KETTLE}\n"}, {"wavs/a.wav": KETTLE}),
        ({"wavs/a.lab": "0 2000 the\n2000 9000 kettle\n"}, {"wavs/a.wav": "the kettle"}),
        ({"metadata.csv": "file_name,age\na.wav,8", "wavs/a.txt": "0.0\t0.02\tone"}, {"wavs/a.wav#0.0-0.02": "one"}),
        ({"wavs/a.lab": "800 2000 the\n2000 9000 kettle\n"}, {"wavs/a.wav": "the kettle"}),
        ({"wavs/a.txt": "0.0 0.02 one\n0.02 0.05 two"}, {"wavs/a.wav#0.0-0.02": "one", "wavs/a.wav#0.02-0.03": "two"}),
        ({"wavs/a.txt": "12 1500 people came"}, {"wavs/a.wav": "12 1500 people came"}),
        (
            {"wavs/a.txt": "0.000000\t0.020000\tone\n\\\t10.0\t90.0\n0.020000\t0.050000\ttwo\n"},
            {"wavs/a.wav#0.0-0.02": "one", "wavs/a.wav#0.02-0.03": "two"},
        ),
    ],
)
def test_text_is_neither_lost_nor_polluted(project, files, texts):
    write_files(project.clips, files | {"wavs/a.wav": 0})
    assert Scan(project).texts == texts


def test_numbers_that_were_taken_for_times_can_be_kept(project):
    write_files(project.clips, {"a.wav": 0, "a.txt": "0 800 numbers are free"})
    assert Scan(project, following(Scan(project).guesses, "times")).texts == {"a.wav": "0 800 numbers are free"}


def test_a_folder_in_a_tar_is_not_taken_for_webdataset(project):
    write_files(project.clips, {"LJ.tar": tar({"LJ/metadata.csv": f"a|{KETTLE}", "LJ/wavs/a.wav": 0})})
    assert Scan(project).texts == Scan(project, {"path": "clips/LJ.tar"}).texts == {"LJ/wavs/a.wav": KETTLE}


def test_a_line_among_labels_that_is_none_is_named(project):
    write_files(project.clips, {"a.wav": 0, "a.txt": "0.0\t0.01\tone\n0.01\t0.02\ttwo\nthree"})
    assert "'three' is not a label's start, end and text" in refusal(project)


def test_text_that_no_table_leads_to_is_warned_of(project):
    write_files(project.clips, {"a.wav": 0, "metadata.csv": "file_name,age\na.wav,8", "all.stm": "a 1 s 0 1 one"})
    assert "all.stm is not read" in invoke("run", project.recipe).stderr


@pytest.mark.parametrize(
    ("score", "row"), [("1,5", {"n": 1200, "score": 1.5}), ("2", {"n": 1.2, "score": 2})], ids=["commas", "points"]
)
def test_a_point_before_three_digits(project, score, row):
    scan = Scan(corpus(project, f"file_name;text;n;score\na1.wav;1.200;1.200;{score}\n"))
    told = Scan(project, following(scan.guesses, "decimal"))
    assert (scan.rows, told.rows, told.guesses) == ({"wavs/a1.wav": row | {"text": "1.200"}}, scan.rows, "")


def test_a_published_column_does_not_change_its_type_unannounced(project):
    corpus(project, "file_name,speaker\na1.wav,4\n").run()
    corpus(project, "file_name,speaker\na1.wav,4\na2.wav,4a\n")
    warning = "'speaker' is published as int64, and becomes string, because of values such as '4a'"
    assert [warning in invoke(each, project.recipe).stderr for each in ("check", "run", "run")] == [True, True, False]


@pytest.mark.parametrize("text", ["¿Él?", "À côté, l\u2019été", "“Hi” \u2013 ok…", "Hääyöaie"])
def test_windows_1252_is_read(project, text):
    scan = Scan(corpus(project, f"file_name|text\na1|{text}\n".encode("cp1252")))
    assert (scan.texts, text in scan.guesses) == ({"wavs/a1.wav": text}, True)


@pytest.mark.parametrize("form", ["table", "beside", "tar"])
def test_another_code_page_is_never_read_in_silence(project, form):
    text = "Su kayn\u0131yor."
    beside = {"a.wav": 0, "a.txt": text.encode("cp1254"), "b.wav": 1, "b.txt": text.encode("cp1254")}
    table = {"a.wav": 0, "transcripts.txt": f"a|{text}".encode("cp1254")}
    write_files(project.clips, {"table": table, "beside": beside, "tar": {"a.tar": tar(beside)}}[form])
    [guess] = Scan(project).guesses.split("\n")
    assert all(words in guess for words in ("Su kaynýyor.", "`encoding: windows-1252`"))
    told = Scan(project, {"path": "clips", "encoding": "windows-1254"})
    assert (set(told.texts.values()), told.guesses) == ({text}, "")


def test_a_code_page_that_is_refused_can_be_named(project):
    message = refusal(corpus(project, "a1|Чайник кипит на плите".encode("cp1251")))
    assert Scan(project, following(message, "encoding")).texts == {"wavs/a1.wav": "Чайник кипит на плите"}
    assert "not an encoding" in refusal(project, {"path": "clips", "encoding": "rot13"})


def test_a_guess_is_in_the_log_every_night_in_check_and_in_the_recipe_of_init(project, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_AFTER_NS", 0)
    corpus(project, "a1|anna|FR|Le thé est prêt.\n".encode("cp1252"), **{"notes.pdf": "x"})
    outputs = [invoke("run", project.recipe).stderr for _ in range(2)] + [invoke("check", project.recipe).stdout]
    for words in (
        "column 4 is the text, such as 'Le thé est prêt.'",
        "windows-1252",
        "other_file: such as 'notes.pdf'",
    ):
        assert all(words in output for output in outputs)
    assert "notes.pdf" not in (project.latest / "release.json").read_text()
    assert invoke("init", project.clips, "-o", project.root / "new.yaml").exit_code == 0
    [source] = load_recipe(project.root / "new.yaml").sources
    assert (source.encoding, source.columns.names) == ("windows-1252", ["file_name", "column_2", "column_3", "text"])


@pytest.mark.parametrize("value", ["\ud83d", 10**30, [{"n": -(10**30)}]])
def test_a_value_that_parquet_cannot_hold_is_named_by_its_line(project, value):
    rows = [{"file_name": "a1.wav", "keep": True, "note": None}, {"file_name": "a2.wav", "note": value}]
    assert "metadata.jsonl, line 2: 'note'" in refusal(corpus(project, json_lines(*rows), "metadata.jsonl"))
    assert list(Scan(project, {"path": "clips", "where": {"keep": True}}).rows) == ["wavs/a1.wav"]


def test_a_cell_is_held_to_the_limit_of_a_transcript(project, monkeypatch):
    for module in ("sources.columns", "text"):
        monkeypatch.setattr(f"prebake.{module}.MAX_TEXT_BYTES", 100)
    table = json.dumps({"file_name": "a1.wav", "text": "é" * 51})
    assert "line 1: 'text' is over" in refusal(corpus(project, table, "metadata.jsonl"))


@pytest.mark.parametrize(
    ("found", "meant"),
    [("max_seconds", None), ("128", None), ("batch_secnds", "batch_seconds"), ("BatchSeconds", "batch_seconds")],
)
def test_only_a_slip_gets_a_suggestion(found, meant):
    advice = suggest(found, ["batch_seconds", "min_seconds", "1280"])
    assert advice == (f"Did you mean {meant!r}?" if meant else "Use one of: 1280, batch_seconds, min_seconds.")


def test_a_mistyped_model_is_found_before_any_hashing(project, monkeypatch):
    project.configure(features=[{"kind": "codec_tokens", "model": "./no-such-codec"}]).add_clips(1)
    monkeypatch.setattr(digests, "_inspect", lambda *_: pytest.fail("hashed"))
    assert "no-such-codec" in project.refusal()
