"""`keep_if`, `exclude`, `corrections` and `not`, and what a span's row holds."""

import pyarrow.parquet as pq
import pytest

from support.bursts import write_bursts
from support.project import invoke
from support.sources import Scan, json_lines, write_files

TABLE = "file_name,text,speaker,duration\na.wav,one,anna,9\nb.wav,two,ben,\nc.wav,three,,2\n"


@pytest.fixture
def corpus(project):
    """Files of 2, 3.5 and 2 s."""
    for name, levels in {"a": [0.3], "b": [0.5, 0.6], "c": [0.7]}.items():
        write_bursts(project.clips / f"{name}.wav", *levels)
    (project.clips / "metadata.csv").write_text(TABLE)
    return project.configure(features=[{"kind": "level"}], max_shrink=1)


def kept(project, **settings):
    project.configure(**settings).run()
    return "".join(name.removeprefix("clips/")[0] for name in project.rows())


@pytest.mark.parametrize(
    ("conditions", "names"),
    [
        ({"speaker": ["anna", "ben"]}, "ab"),
        ({"speaker": {"not": "anna"}}, "bc"),
        ({"speaker": {"not": None}}, "ab"),
        ({"level": {"min": 0.6, "max": 0.7}}, "bc"),  # as float32, 0.7 is a little under
        ({"level": {"not": {"min": 0.5, "max": 0.6}}}, "ac"),
        ({"level": {"min": 0.5, "not": 0.7}}, "b"),
        ({"duration": {"min": 3}}, "ab"),  # as stated, or else as measured
        ({"id": {"not": "clips/b.wav"}, "file_name": ["a.wav", "b.wav"]}, "a"),
        ({"id": {"not": ["a.wav", "clips/b.wav"]}}, "c"),
        ({"level": {"min": "5e-1", "max": ".inf"}}, "bc"),
    ],
)
def test_keep_if(corpus, conditions, names):
    assert kept(corpus, keep_if=conditions) == names


def test_where_has_not_too(corpus):
    scan = Scan(corpus, {"path": "clips", "where": {"speaker": {"not": ["ben"]}, "duration": {"not": {"min": 5}}}})
    assert list(scan.rows) == ["c.wav"]


def test_metadata_is_judged_before_anything_is_computed(corpus):
    assert corpus.configure(keep_if={"level": {"min": 0}, "speaker": "ben"}).run()["computed"] == 1
    assert corpus.configure(keep_if={"duration": {"max": 5}}).run()["computed"] == 2  # b's length, and c's level


def test_a_missing_value_is_dropped_aloud(corpus):
    result = invoke("run", corpus.configure(keep_if={"speaker": "anna"}).recipe)
    assert "`keep_if` drops 1 sample for having no 'speaker'" in result.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep_if": {"levl": 1}}, "names 'levl', which no source and no feature gives. Did you mean 'level'?"),
        ({"keep_if": {"peaks": 1}, "features": [{"kind": "loudness"}]}, "not a single value"),
        ({"keep_if": {"level": {"above": 1}}}, "unknown key 'above'"),
        ({"keep_if": {"level": {"not": "0,5"}}}, "compares 'level', which holds numbers, with '0,5'"),
        ({"keep_if": {"level": {"min": "nan"}}}, "must be numbers"),
        ({"cut": {"kind": "level"}}, "'level' belongs under `features:`"),
        ({"cut": {"kind": "bursts", "margin": 2}}, "The cutter bursts gave a span from 0.5 to -0.5 s"),
        ({"features": [{"kind": "frames"}], "cut": {"kind": "bursts"}}, "frames reads images or video, and bursts"),
        ({"features": [{"kind": "frames"}], "audio": {"trim": True}}, "`audio` is for sound"),
        ({"features": [{"kind": "level", "corrections": "a.csv"}]}, "belongs at the top of the recipe"),
        ({"corrections": "none.csv"}, "none.csv: No such file or directory. Correct `corrections:`"),
        ({"sources": [{"path": "clips", "exclude": "a.wav"}]}, "Write `exclude: [a.wav]`"),
    ],
)
def test_a_mistake_is_named(corpus, settings, message):
    assert message in corpus.configure(**settings).refusal()


@pytest.mark.parametrize("text", ["a.wav\nclips/c.wav\n", '\ufeffid\r\n"a.wav"\r\n\r\n clips\\c.wav ,\r\n'])
def test_exclude_takes_a_file_of_ids_or_keys(corpus, text):
    (corpus.root / "bad.txt").write_bytes(text.encode())
    assert kept(corpus, sources=[{"path": "clips", "exclude": "bad.txt"}]) == "b"


def test_exclude_takes_files_before_they_are_cut_and_spans_after(corpus):
    source = {"path": "clips", "cut": {"kind": "bursts"}, "exclude": ["a.wav", "clips/b.wav#0.5-1.0", "d.wav"]}
    result = invoke("run", corpus.configure(sources=[source]).recipe)
    assert "2 skipped; 4 computed" in result.stdout
    assert corpus.rows().keys() == {"clips/b.wav#2.0-1.0", "clips/c.wav#0.5-1.0"}
    assert "`exclude` has 1 id that no sample has, such as 'd.wav'" in result.stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("fix.csv", "ID;Text\r\nclips/a.wav;level 0.3\r\nb.wav;\r\n"),
        ("fix.tsv", "a.wav\tlevel 0.3\n"),
        ("fix.jsonl", json_lines({"id": "clips/a.wav", "text": "level 0.3"})),
    ],
)
def test_a_correction_replaces_the_source_s_text(corpus, name, text):
    write_files(corpus.root, {name: text})
    corpus.configure(features=[{"kind": "hearing"}], corrections=name).run()
    assert [(row["text"], row["agrees"]) for row in corpus.rows().values()][:2] == [("level 0.3", True), ("two", False)]


def test_a_key_that_two_sources_have_needs_its_source(corpus):
    write_files(corpus.root, {"more/a.wav": 1, "fix.csv": "id,text\na.wav,x\nb.wav,\n"})
    corpus.configure(sources=[{"path": "clips"}, {"path": "more"}], corrections="fix.csv")
    assert "Give its whole id, such as clips/a.wav" in corpus.refusal()
    write_files(corpus.root, {"fix.csv": "id,text\na.wav,x\nclips/a.wav,y\nb.wav,\n"})
    assert "An empty text corrects nothing: 1 row" in invoke("run", corpus.recipe).stderr
    assert [corpus.rows()[name]["text"] for name in ("clips/a.wav", "more/a.wav")] == ["y", "x"]


def test_a_list_cannot_be_judged_and_a_missing_text_is_named(project):
    write_files(project.clips, {"a.wav": 1, "metadata.jsonl": json_lines({"file_name": "a.wav", "tags": ["x"]})})
    assert "not single values" in project.configure(keep_if={"tags": "x"}).refusal()
    project.configure(keep_if=None, features=[{"kind": "letters"}])
    assert "letters reads the text, which no source has" in invoke("run", project.recipe).stderr


def test_excluding_a_file_excludes_its_table_s_spans(corpus):
    write_files(corpus.clips, {"metadata.csv": "file_name,start,end\nb.wav,0,1\nb.wav,1,2\nc.wav,0,1\n"})
    assert kept(corpus, sources=[{"path": "clips", "exclude": ["b.wav"]}]) == "c"


def test_two_texts_for_one_id_are_refused(corpus):
    write_files(corpus.root, {"fix.csv": "id,text\nclips/a.wav,x\nclips/a.wav,y\n"})
    assert "line 3 gives clips/a.wav a second text" in corpus.configure(corrections="fix.csv").refusal()


def test_a_span_has_its_file_s_metadata_and_split_but_not_its_transcript(corpus):
    write_files(corpus.root, {"ready/metadata.csv": "file_name,text,duration\nr.wav,ready,1\n", "ready/r.wav": 1})
    sources = [{"path": "clips", "splits": {"test": {"speaker": "ben"}}}, {"path": "ready", "cut": False}]
    corpus.configure(sources=sources, cut={"kind": "bursts"}).run()
    rows = corpus.rows()
    assert rows["clips/b.wav#2.0-1.0"] | {"level": 0} == {
        **{"id": "clips/b.wav#2.0-1.0", "text": None, "file_name": "b.wav", "offset": 2.0, "duration": 1.0},
        **{"speaker": "ben", "source_duration": None, "level": 0},
    }
    assert [rows["ready/r.wav"][name] for name in ("text", "duration", "offset")] == ["ready", 1.0, None]
    [test] = corpus.latest.glob("data/test-*")
    assert pq.read_table(test)["file_name"].to_pylist() == ["b.wav", "b.wav"]


def test_a_table_s_span_is_cut_further_in_its_file_s_time(project):
    write_bursts(project.clips / "a.wav", 0.3, 0.5, 0.7)
    spans = ({"audio_filepath": "a.wav", "offset": offset, "duration": 3.2} for offset in (0.25, 1.75))
    write_files(project.clips, {"manifest.jsonl": json_lines(*spans)})
    project.configure(features=[{"kind": "level"}], cut={"kind": "bursts"}).run()
    levels = {name: round(row["level"], 2) for name, row in project.rows().items()}
    assert levels == {"clips/a.wav#0.5-1.0": 0.3, "clips/a.wav#2.0-1.0": 0.5, "clips/a.wav#3.5-1.0": 0.7}
    assert invoke("verify", project.latest, "--recipe", project.recipe).exit_code == 0


def test_verify_finds_a_span_that_the_cutter_no_longer_gives(corpus, monkeypatch):
    corpus.configure(cut={"kind": "bursts"}).run()
    monkeypatch.setattr("prebake_stand_in_rounds.Bursts.spans", lambda *_: [(0.0, 1.0)])
    result = invoke("verify", corpus.latest, "--recipe", corpus.recipe)
    assert (result.exit_code, "is not among the 1 spans" in result.output) == (65, True)


def test_audio_enters_the_fingerprints_of_those_that_hear_it_treated(corpus):
    corpus.configure(features=[{"kind": "level"}, {"kind": "loudness"}]).run()
    assert corpus.configure(audio={"trim": False}).run()["computed"] == 0
    assert corpus.configure(audio={"loudness": -23}).run()["computed"] == 3
