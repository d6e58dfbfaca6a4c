"""Any table's times: spans of long files, and metadata of ready-cut clips."""

import json

import pytest

from prebake.errors import Reject
from prebake.media.payload import Span
from prebake.media.video import Selection, read_video
from support.clips import noise_frames, write_lossless
from support.sources import Scan, audio, following, json_lines, parquet, refusal, tar, write_files

FRAMES = [{"kind": "frames", "resolution": "original"}]


def listing(project, table, name="metadata.csv"):
    write_files(project.clips, {"a.wav": audio(0, 3, 2000), "b.wav": audio(1, 3, 2000), name: table})
    return project


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("start;end", "1.1;2.3"),
        ("start;end", "1,1;2,3"),
        ("offset;duration", "1.1;1.2"),
        ("onset;offset", "1.1;2.3"),
        ("Start Time (s);End Time (s)", "0:01.1;00:00:02,300"),
        ("startTime;dur", "1.1;1.2"),
        ("begin;stop", "1.1E+00;2.3E+00"),
        ("from;to", "1.1;2.3"),
        ("start_ms;end_ms", "1100;2300"),
        ("t0;t1", "1.1s;2300 ms"),
        ("start;length", "1.1;1.2"),
    ],
)
def test_one_row_selects_a_span_that_fits_a_longer_file(project, header, times):
    scan = Scan(listing(project, f"file_name;{header};text\na.wav;{times};one\n"))
    expected = {"file_name": "a.wav", "offset": 1.1, "duration": 1.2, "text": "one"}
    assert scan.rows["a.wav#1.1-1.2"].items() >= expected.items()
    assert "select a span" in scan.guesses
    told = Scan(project, following(scan.guesses, "times"))
    assert (told.samples, told.guesses) == (scan.samples, "")


@pytest.mark.parametrize(
    "table",
    [
        "file_name,start,end\na.wav,120,123",
        "file_name,start,end\na.wav,0.2,2.9",
        "file_name,start_frame,end_frame\na.wav,0,2",
        "audio_filepath,offset,duration\na.wav,120,3",
    ],
)
def test_a_ready_cut_clip_keeps_its_times_as_metadata(project, table):
    scan = Scan(listing(project, table))
    assert (scan.samples["a.wav"]["location"]["offset"], "stay metadata" in scan.guesses) == (None, True)
    assert Scan(project, {"path": "clips", "times": False}).rows == scan.rows


@pytest.mark.parametrize(
    ("rows", "spans"), [("a.wav,,1.5", ["a.wav#0.0-1.5"]), ("a.wav,,1\na.wav,1,2", ["a.wav#0.0-1.0", "a.wav#1.0-1.0"])]
)
def test_an_end_with_no_start_runs_from_the_beginning(project, rows, spans):
    assert list(Scan(listing(project, f"file_name,start,end\n{rows}")).rows) == spans


def test_each_column_may_have_its_own_unit(project):
    assert list(Scan(listing(project, "file_name,start,duration_ms\na.wav,1.1,1200")).rows) == ["a.wav#1.1-1.2"]


@pytest.mark.parametrize("form", ["parquet", "tar", "json"])
def test_times_beside_embedded_media_and_in_sidecars(project, form):
    clip, times = audio(0, 3, 2000), {"start": 1.0, "end": 2.5}
    pair = {"a.wav": clip, "a.json": json.dumps(times | {"text": "one"})}
    row = {"audio": [{"bytes": clip, "path": "a.wav"}]} | {name: [each] for name, each in times.items()}
    files = {"parquet": {"a.parquet": parquet(row)}, "tar": {"a.tar": tar(pair)}, "json": pair}
    write_files(project.clips, files[form])
    assert project.run()["seconds_kept"] == pytest.approx(1.5)
    assert [(row["offset"], row["duration"]) for row in project.rows().values()] == [(1, 1.5)]


def test_several_rows_of_a_file_are_spans_even_with_ids(project):
    listing(project, "id,file_name,start,end\n1,a.wav,0,2.9\n2,a.wav,2,3\n3,a.wav,2,9\n4,a.wav,2,1\n")
    project.configure(sources=[{"path": "clips", "columns": {"id": "id"}}], max_rejected=1).run()
    assert {name: row["duration"] for name, row in project.rows().items()} == {
        "clips/1#0.0-2.9": 2.9,
        "clips/2#2.0-1.0": 1,
    }
    assert project.rejects() == {"clips/3#2.0-7.0": "bad_span", "clips/4#2-1": "bad_span"}


def test_times_with_no_header_or_in_two_tables(project):
    assert Scan(listing(project, "a.wav|0.5|1.5|The kettle is on.")).texts == {"a.wav#0.5-1.0": "The kettle is on."}
    write_files(project.clips, {"more/metadata.csv": "file_name,start,end\n../a.wav,0,2.9"})
    assert list(Scan(project).rows) == ["a.wav#0.0-2.9", "a.wav#0.5-1.0"]


def test_other_units_and_names_are_stated(project):
    spans = ["a.wav#0.0-1.0", "a.wav#1.0-1.5"]
    listing(project, "file_name,start,end\na.wav,0,1000\na.wav,1000,2500\n")
    assert list(Scan(project, following(Scan(project).guesses, "times")).rows) == spans
    listing(project, "file_name,start_sample,end_sample\na.wav,0,16000\na.wav,16000,40000\n")
    assert "`times: 16000`" in refusal(project)
    assert list(Scan(project, {"path": "clips", "times": 16000}).rows) == spans
    listing(project, "n,file_name,von,bis,text\n1,a.wav,0,1,eins\n2,a.wav,1,2.5,zwei\n")
    for advice in (refusal(project), Scan(project, {"path": "clips", "columns": {"id": "n"}}).guesses):
        assert "`columns: {start: ..., end: ...}`" in advice
    assert list(Scan(project, {"path": "clips", "columns": {"start": "von", "end": "bis"}}).rows) == spans
    assert "where it ends" in refusal(listing(project, "file_name,start\na.wav,0\na.wav,1\n"))


def test_nemo_s_rows_stay_as_they_were_and_never_share_an_id(project):
    rows = [{"audio_filepath": "a.wav", "duration": 2}, {"audio_filepath": "a.wav", "offset": 0, "duration": 2}]
    scan = Scan(listing(project, json_lines(*rows), "manifest.json"))
    assert (scan.rows, scan.source.skipped["repeated_row"]) == ({"a.wav#0.0-2.0": {"duration": 2.0, "offset": 0.0}}, 1)
    listing(project, json_lines(rows[0] | {"text": "one"}, rows[1] | {"text": "two"}), "manifest.json")
    assert "both would have the id clips/a.wav#0.0-2.0" in refusal(project)


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("clips/b.wav", "b.wav"),
        ("b.wav", "b.wav"),
        ({"not": ["clips/b.wav"]}, "a.wav#1.0-1.0"),
        ("clips/a.wav#1.0-1.0", "a.wav#1.0-1.0"),
    ],
)
def test_where_takes_an_id_as_it_is_printed(project, condition, kept):
    listing(project, "file_name,start,end\na.wav,1,2\nb.wav,,\n")
    assert list(Scan(project, {"path": "clips", "where": {"id": condition}}).rows) == [kept]


def test_a_video_has_spans_too_and_none_past_its_end(project):
    write_files(project.clips, {"metadata.csv": "video,start,end\na.mkv,0.5,1\n"})
    path = write_lossless(project.clips / "a.mkv", noise_frames(20, 8, 8), 10)
    assert list(Scan(project, features=FRAMES).rows) == ["a.mkv#0.5-0.5"]

    def times(span):
        with path.open("rb") as file:
            return read_video(file, Selection(3, span=span), lambda *_: None).times

    assert times(Span(0, 2.1)) == pytest.approx([0, 0.1, 0.2])
    with pytest.raises(Reject, match="bad_span"):
        times(Span(1.5, 1))
