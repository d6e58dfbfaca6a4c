"""Tables as people save and type them give the rows of a clean one."""

import csv
import io
import json
import unicodedata
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prebake.media.kinds import is_media
from prebake.sources.columns import Columns
from prebake.sources.reading import Reading
from prebake.sources.tables.delimited import read_delimited
from support.sources import Scan, json_lines, parquet, refusal, write_files

TEXTS = {"é.wav": "Café, “déjà” vu", "sub/b.wav": "NA", "c.wav": "007"}
CLEAN = 'file_name,text\né.wav,"Café, “déjà” vu"\nsub/b.wav,NA\nc.wav,007\n'
RECORDS = [{"file_name": name, "text": text} for name, text in TEXTS.items()]


def joined(delimiter, header=("file_name", "text"), rows=None):
    return "".join(delimiter.join(row) + "\n" for row in [header, *(rows or TEXTS.items())] if row)


@pytest.fixture
def clips(project):
    write_files(project.clips, {name: seed for seed, name in enumerate(TEXTS)})
    return project


def with_table(project, data, name="metadata.csv"):
    write_files(project.clips, {name: data})
    return project


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": joined("\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": joined(";"),
    "excel's hint": "sep=;\n" + joined(";"),
    "pipes": joined("|"),
    "lined up": joined(" | "),
    "spaces after commas": CLEAN.replace(",text", ", text").replace("wav,", "wav, "),
    "header case and spaces": CLEAN.replace("file_name,text", " File Name ,TEXT"),
    "synonyms": joined("\t", ("path", "Sentence")),
    "text first": joined("|", ("transcription", "audio"), [(text, name) for name, text in TEXTS.items()]),
    "title": "Audio, second batch\n,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "windows paths": CLEAN.replace("sub/", ".\\sub\\"),
    "another machine's paths": joined("|", rows=[("C:\\me\\" + n.replace("/", "\\"), t) for n, t in TEXTS.items()]),
    "decomposed accents": CLEAN.replace("é.wav", unicodedata.normalize("NFD", "é.wav")),
    "letter case of names": CLEAN.replace("c.wav", "C.WAV"),
    "no extensions": CLEAN.replace(".wav", ""),
    "no header": CLEAN.partition("\n")[2],
    "no header, and a title": "My corpus\n" + joined("|", None),
    "no header, and text first": joined("|", None, [(text, name) for name, text in TEXTS.items()]),
    "pasted from a page": f"```csv\n{CLEAN}```\n",
    "unquoted commas": joined(","),
    "two files joined": CLEAN.replace("c.wav", "\ufefffile_name,text\nc.wav"),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_a_table_as_it_is_saved(clips, data):
    scan = Scan(with_table(clips, data))
    assert (scan.rows, scan.rejects, scan.source.skipped) == ({n: {"text": t} for n, t in TEXTS.items()}, {}, {})


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("Metadata.TSV", joined("\t")),
        ("metadata.jsonl", "\ufeff" + json_lines(*RECORDS).replace("\n", "\r\n\r\n")),
        ("metadata.json", json.dumps(RECORDS, indent=2)),
        ("metadata.parquet", parquet({"file_name": list(TEXTS), "text": list(TEXTS.values())})),
        ("transcripts.txt", joined("|", None)),
        ("my list.csv", CLEAN),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_formats_and_names(clips, name, data):
    assert Scan(with_table(clips, data, name)).texts == TEXTS


@pytest.mark.parametrize("delimiter", "|\t")
def test_only_whole_quoting_is_unquoted(clips, delimiter):
    rows = [("é.wav", '"An open one'), ("sub/b.wav", 'and a "closed" one"'), ("c.wav", f'"A ""b"" {delimiter} c"')]
    scan = Scan(with_table(clips, joined(delimiter, None, rows)))
    assert list(scan.texts.values()) == ['"An open one', 'and a "closed" one"', f'A "b" {delimiter} c']


@pytest.mark.parametrize("delimiter", ",|\t")
def test_two_stray_quotes_swallow_no_row(clips, delimiter):
    texts = {"é.wav": '"Open', "sub/b.wav": "between", "c.wav": 'closed"'}
    assert Scan(with_table(clips, joined(delimiter, rows=texts.items()))).texts == texts


@given(st.lists(st.text('ab ",;\n\\é', max_size=12), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_reads_back(texts, delimiter):
    rows = [[f"{number}.wav", text, "x"] for number, text in enumerate(texts)]
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows([["file_name", "text", "tag"], *rows])
    found, _ = read_delimited(
        file.getvalue(), "table", SimpleNamespace(names_file=is_media, has=is_media), Columns(), Reading()
    )
    assert [list(row.values()) for _, row in found] == rows


def test_numbers_are_numbers_unless_that_would_change_them(clips):
    table = "file_name,text,age,score,code,ok\nc.wav,1,8,5e-01,007,true\né.wav,2,NA,2,12,FALSE\nTotal,,all,,,\n"
    assert list(Scan(with_table(clips, table)).rows.values()) == [
        {"text": "1", "age": 8, "score": 0.5, "code": "007", "ok": True},
        {"text": "2", "age": None, "score": 2.0, "code": "12", "ok": False},
    ]


def test_rows_without_files_and_files_without_rows(clips):
    write_files(clips.root, {"secret.wav": 9, "clips/old/gone.wav": 8})
    names = ["c.wav", "gone.wav", "../secret.wav", "sub/../../secret.wav ", f"{clips.root}/secret.wav", ""]
    scan = Scan(with_table(clips, joined(",", rows=[(name, "words") for name in names])))
    assert list(scan.rows) == ["c.wav"]
    assert list(scan.rejects.values()) == ["missing_file", "outside_source", "missing_file", "missing_file"]
    assert not any(key.startswith("/") for key in scan.rejects)
    assert scan.source.skipped == {"no_row": 3, "repeated_row": 1}


def test_chosen_columns(clips):
    with_table(clips, "id,Clip,text,Spoken,take\n1,c.wav,old,new,A\n")
    scan = Scan(clips, {"path": "clips", "columns": {"text": "spoken", "id": "take"}, "constants": {"lang": "hi"}})
    assert scan.rows == {"A": {"text": "new", "source_id": 1, "source_text": "old", "file_name": "c.wav", "lang": "hi"}}
    assert "Did you mean 'spoken'?" in refusal(clips, {"path": "clips", "columns": {"text": "spokn"}})


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("metadata.csv", "path,sentence,transcription\nc.wav,a,b\n", "text could be in 'sentence' or 'transcription'"),
        ("metadata.csv", "noisy,clean,text\nc.wav,é.wav,a\n", "media could be in 'noisy' or 'clean'"),
        ("metadata.csv", "speaker,text\nann,a\n", "none of the columns speaker, text"),
        ("metadata.csv", "file_name,text,Text\nc.wav,a,b\n", "2 columns called 'text'"),
        ("metadata.csv", "file_name,text,age\nc.wav,a, b,3\n", "line 2: the row has more fields"),
        ("metadata.csv", "file_name,text\nc.wav,a\nc.wav,b\n", "metadata.csv, line 3 differ"),
        ("metadata.csv", "file_name,text\nx.wav,a\n", "with `root:`"),
        ("metadata.csv", "file_name,text\n", "has no rows"),
        ("metadata.csv", "", "has no rows"),
        ("metadata.csv", b"PK\x03\x04", "is a spreadsheet"),
        ("metadata.csv", "c.wav,привет\n".encode("cp1251"), "line 1: this is not text in a known encoding"),
        ("metadata.csv", "c.wav,déjà\n".encode() + b"\xe9.wav,x\n", "line 2: this is not text in a known encoding"),
        ("metadata.jsonl", json_lines(*RECORDS) + "{oops\n", "line 4: this is not JSON"),
        ("metadata.jsonl", "7\n", "line 1 is not an object"),
        ("metadata.jsonl", '{"file_name": "c.wav", "text": "\\ud800"}', "a value that Parquet cannot hold"),
        (
            "metadata.jsonl",
            json_lines(RECORDS[0] | {"n": 1}, RECORDS[1] | {"n": "x"}),
            "'n' of the source 'clips' mixes",
        ),
        ("metadata.parquet", b"PAR1", "cannot be read as Parquet"),
    ],
)
def test_a_table_that_needs_a_person(clips, name, data, message):
    assert message in refusal(with_table(clips, data, name))


def test_two_tables_are_ambiguous_until_one_is_named(clips):
    write_files(clips.clips, {"metadata.csv": CLEAN, "metadata.jsonl": json_lines(RECORDS[0])})
    assert "metadata.csv, metadata.jsonl" in refusal(clips)
    assert list(Scan(clips, {"path": "clips/metadata.jsonl"}).rows) == ["é.wav"]


def test_a_recipe_pasted_from_a_page(clips):
    clips.recipe.write_text(f"```yaml\n{clips.recipe.read_text()}```\n".replace(" ", "\xa0"))
    assert clips.run()["rows"] == 3


def test_a_broken_table_of_any_name_is_not_passed_over(clips):
    assert "line 2: this is not JSON" in refusal(with_table(clips, json_lines(RECORDS[2]) + "{", "rows.jsonl"))


def test_a_recipe_as_windows_saves_it(clips):
    text = (
        "name: 2024\nsources:\n  - path: .\\clips\n    constants: {lang: no, take: 007}\nfeatures: [{kind: loudness}]\n"
    )
    clips.recipe.write_bytes((text + "publish: [{path: out}]\n").replace("\n", "\r\n").encode("utf-16"))
    clips.run()
    assert {(row["lang"], row["take"]) for row in clips.rows().values()} == {("no", "007")}


def test_row_numbers_are_neither_names_nor_transcripts(project):
    write_files(project.clips, {"1.wav": 0, "2.wav": 1, "metadata.csv": "1,2.wav,two\n2,1.wav,one\n"})
    assert Scan(project).texts == {"1.wav": "one", "2.wav": "two"}


def test_a_name_pasted_with_a_no_break_space(project):
    write_files(project.clips, {"a b.wav": 0, "metadata.csv": "a\xa0b.wav,one\n"})
    assert Scan(project).texts == {"a b.wav": "one"}
