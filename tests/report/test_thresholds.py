"""The report and the card of a recipe that cuts and keeps."""

import re
import shutil

import datasets
import numpy as np
import pytest
import soundfile
from huggingface_hub import snapshot_download

from prebake.report import numbers
from prebake.sources.payload_reader import PayloadReader
from support.bursts import write_bursts
from support.project import Project, invoke
from support.reports import embedded, page_of, section

RECIPE = {
    "cut": {"kind": "bursts"},
    "features": [{"kind": "level"}, {"kind": "hearing"}, {"kind": "loudness"}],
    "keep_if": {"level": {"min": 0.45}, "heard": {"not": "level 0.9"}},
    "max_shrink": 1,
}


def recordings(project, **settings):
    """Eight bursts of 1 s, in 16 s."""
    write_bursts(project.clips / "a.wav", 0.6, 0.7)
    write_bursts(project.clips / "b<i>.wav", 0.1, 0.5, 0.3, 0.4, 0.8, 0.9)
    soundfile.write(project.clips / "silent.wav", np.zeros(24_000), 8000)
    return project.configure(**RECIPE | settings)


@pytest.fixture(scope="module")
def baked(tmp_path_factory):
    project = recordings(Project(tmp_path_factory.mktemp("baked")), audio={"loudness": -23})
    project.page = page_of(project.run())
    return project


def bars(page):
    return [each for each in re.findall(r'title="From ([\d.]+: [^"]*kept[^"]*)"', page) if not each.endswith(" 0 kept")]


def auditions(project):
    return set(project.workspace.glob("previews/auditions/*"))


def test_the_page_and_the_card_say_what_each_step_left(baked):
    steps = "Came in 3 16.0 s 100.0% cut: bursts 8 8.00 s 50.0% level: {min: 0.45} 5 5.00 s 31.2%"
    assert f"{steps} heard: {{not: level 0.9}} 4 4.00 s" in section(baked.page, "keeping")
    assert "The cutter found nothing in 1 file clips/silent.wav" in section(baked.page, "keeping")
    card = (baked.latest / "README.md").read_text()
    assert "4 rows, 0.001 hours, kept of 0.004 that came in" in card
    for line in ("| audio | {loudness: -23.0} |", "| clips | level: {min: 0.45} | 5 | 0.001 |", "### cut: bursts"):
        assert line in card


def test_a_histogram_has_the_kept_the_dropped_and_the_threshold(baked):
    dropped, kept = ": 0 kept, 1 dropped", ": 1 kept"
    fates = [dropped] * 3 + [kept] * 4 + [dropped]
    assert bars(baked.page) == [f"0.{level}{fate}" for level, fate in zip("13456789", fates, strict=True)]
    [left] = re.findall(r'<b style="left:([\d.]+)%"><span>0.45<', baked.page)
    assert float(left) == pytest.approx(100 * (0.45 - 0.1) / 0.82, abs=0.1)  # 41 bins of 0.02


def test_the_nearest_clips_on_each_side_can_be_heard(baked):
    text = section(baked.page, "thresholds")
    assert "Dropped, nearest to 0.45 0.4 clips/b<i>.wav#5.0-1.0 heard level 0.4" in text
    assert "Kept, nearest to 0.45 0.5 clips/b<i>.wav#2.0-1.0 heard level 0.5" in text
    sounds = embedded(baked.page[: baked.page.index('id="samples"')], "audio/mpeg")
    levels = [np.median(soundfile.read(each)[0]) for each in sounds]
    assert levels == pytest.approx([0.4, 0.3, 0.5, 0.6, 0.9], rel=0.06)


def test_the_waveform_is_of_a_file_with_both_fates(baked):
    cuts = re.findall(r'<span class="(kept|gone)" title="([\d.]+) to', baked.page)
    assert ", ".join(map(" ".join, cuts)) == "gone 0.5, kept 2, gone 3.5, gone 5, kept 6.5, gone 8"
    heights = [int(each) // 2 for each in re.findall(r"M\d+\.5 \d+v(\d+)", baked.page)]
    assert (len(heights), heights[0], heights[10], heights[85]) == (95, 1, 11, 100)


def test_a_release_alone_has_its_steps_and_histograms(baked, tmp_path):
    invoke("report", baked.latest, "--workspace", tmp_path, "--output", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert bars(page) == bars(baked.page)[:-1]  # the level of the clip that `heard` dropped is the run's alone
    assert "cut: bursts 8 8.00 s" in section(page, "keeping")
    assert "<audio" not in page


def test_a_run_with_no_threshold_shows_its_measures(project):
    page = page_of(recordings(project, keep_if={}).run())
    assert "level" in section(page, "measures")
    assert (len(bars(page)), section(page, "thresholds")) == (8, None)


def test_clips_are_rendered_once_and_collected(project, monkeypatch):
    recordings(project).run()
    first = auditions(project)
    with monkeypatch.context() as patch:
        patch.setattr(PayloadReader, "read", lambda *_: pytest.fail("a quiet night read media"))
        project.run()
    tighter = project.configure(keep_if=RECIPE["keep_if"] | {"level": {"min": 0.65}}).run()
    assert (tighter["computed"], len(auditions(project) - first)) == (0, 3)  # two clips, and the other file
    assert "Kept, nearest to 0.65 0.7 clips/a.wav#2.0-1.0" in section(page_of(tighter), "thresholds")
    assert "keep_if changed: level {min: 0.45} → {min: 0.65}." in section(page_of(tighter), "changes")
    assert invoke("gc", project.recipe, "--keep", 1, "--grace-days", 0).exit_code == 0
    assert (len(first), len(first - auditions(project))) == (6, 3)


def test_a_clip_whose_media_is_gone_is_still_listed(project):
    run = recordings(project).stage("download", project.recipe)["run"]
    for command in ("precompute", "plan", "precompute"):
        project.stage(command, run)
    shutil.rmtree(project.clips)
    result = invoke("plan", run)
    assert (result.exit_code, "Warning" in result.stderr) == (0, False)
    assert not auditions(project)
    assert "a.wav#0.5-1.0" in (project.workspace / "runs/test/000001/auditions.json").read_text()


def test_dropped_samples_reach_the_hub_and_no_preview_is_made_unasked(project, hub):
    page = page_of(recordings(project, previews=False, publish=[{"hub": "you/cut"}]).run())
    assert not (project.workspace / "previews").exists()
    assert ("<audio" in page, len(bars(page))) == (False, 8)
    assert "dropped.parquet" in hub.repo("you/cut").files
    assert {name: len(rows) for name, rows in datasets.load_dataset("you/cut").items()} == {"train": 4}
    assert invoke("verify", snapshot_download("you/cut", repo_type="dataset")).exit_code == 0
    (project.clips / "silent.wav").unlink()
    project.configure(keep_if={}).run()
    assert "dropped.parquet" not in hub.repo("you/cut").files


def test_many_numbers_are_thinned_evenly(monkeypatch):
    monkeypatch.setattr(numbers, "MOST_HELD", 100)
    thinned = numbers.Thinned()
    for some in np.array_split(np.arange(1000.0), 7):
        thinned.add(np.append(some, np.nan))
    assert (thinned.held.tolist(), thinned.weight, thinned.most) == (list(range(0, 1000, 16)), 16, 999)
