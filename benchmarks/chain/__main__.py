"""Raw recordings to clean tokens, on the CPU: `prebake run` against a plain script. Prints Markdown tables."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from benchmarks.chain import agreement
from benchmarks.chain.corpus import write_recordings
from benchmarks.models.turns import ROOT, Process, run_by_turns
from huggingface_hub import snapshot_download

from prebake.features.cutters.speech import Speech
from prebake.features.loaded import LoadedFeature
from prebake.media.payload import Payload
from prebake.store.run import Run, ShardResult

MIN_DNSMOS = 3.0
CODEBOOKS = 8
KINDS = ("speech", "speech_quality", "transcript", "codec_tokens")

Steps = dict[str, list[tuple[float, float]]]  # when each kind was computing, by `time.time`


def parse_options() -> argparse.Namespace:
    corpora = [
        path for name in ("ljspeech", "librispeech") if (path := ROOT.parent / "shared/data/speech" / name).is_dir()
    ]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chain", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="of recordings, in all")
    parser.add_argument("--recordings", type=int, default=4, help="how many share them")
    parser.add_argument(
        "--speech",
        type=Path,
        nargs="+",
        default=corpora or [ROOT / "recipes/demo"],
        help="folders of English utterances",
    )
    parser.add_argument("--whisper", default="openai/whisper-tiny", help="a Hub id or a folder")
    parser.add_argument("--mimi", default="kyutai/mimi", help="a Hub id or a folder")
    options = parser.parse_args()
    if options.minutes <= 0 or options.recordings < 1:
        parser.error("--minutes and --recordings must be above 0")
    return options


def fetched(model: str) -> str:
    return (
        os.path.abspath(model)
        if os.path.isdir(model)
        else snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    )


def cuts_of(recordings: Path) -> agreement.Spans:
    """For the script. The timed run finds them again."""
    cutter, cuts = Speech(kind="speech"), {}
    loaded = LoadedFeature(cutter, None, "cpu")
    for path in sorted(recordings.iterdir()):
        ready = loaded.prepare(Payload(path.read_bytes()))
        cuts[path.name] = cutter.spans(*loaded.encode([ready]), ready.seconds)
    return cuts


def warm_up() -> None:
    """librosa compiles for half a minute at its first use, and keeps the result. That is not the script's time."""
    from speechmos import dnsmos

    dnsmos.run(np.zeros(160_000, np.float32), 16_000)


def contenders(folder: Path, job: dict) -> dict[str, Process]:
    recipe = {
        "name": "bench",
        "sources": [{"path": "recordings"}],
        "cut": {"kind": "speech"},
        "features": [
            {"kind": "speech_quality"},
            {"kind": "transcript", "model": job["whisper"], "language": "en"},
            {"kind": "codec_tokens", "model": job["mimi"], "codebooks": CODEBOOKS},
        ],
        "keep_if": {"dnsmos": {"min": MIN_DNSMOS}},
        "publish": [{"path": "out"}],
        "device": "cpu",
    }
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    (folder / "job.json").write_text(json.dumps(job | {"min_dnsmos": MIN_DNSMOS, "codebooks": CODEBOOKS}))
    run = ["prebake", "run", str(folder / "recipe.yaml"), f"--workspace={folder}/workspace", "--shards=1"]
    return {
        "prebake": Process([sys.executable, "-m", *run], folder / "prebake.log"),
        "Plain script": Process([sys.executable, "-m", "benchmarks.chain.script", str(folder)], folder / "script.log"),
    }


def print_table(*rows: list[str]) -> None:
    print("", *(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])), sep="\n")


def print_times(processes: dict[str, Process], seconds: float) -> None:
    ours, theirs = processes.values()
    print_table(
        [f"{seconds:,.0f} s of recordings", "Time", "Processor time", "× real time", "Peak memory"],
        *(
            [
                name,
                f"{each.seconds():.0f} s",
                f"{each.processor_seconds:.0f} s",
                f"{seconds / each.seconds():.2f}",
                f"{each.peak_bytes / 1e9:.1f} GB",
            ]
            for name, each in processes.items()
        ),
        [
            "prebake is",
            f"{theirs.seconds() / ours.seconds():.2f}×",
            f"{theirs.processor_seconds / ours.processor_seconds:.2f}×",
            "",
            "",
        ],
    )


def steps_of(run: Run) -> Steps:
    steps: Steps = {}
    for shard in run.shards:
        file = run.shard_result_file(shard.number)
        ended, kind = file.stat().st_mtime, run.plan.features[shard.feature].record.kind
        steps.setdefault(kind, []).append((ended - ShardResult.read(file).timing.encoding, ended))
    return steps


def print_steps(processes: dict[str, Process], *steps: Steps) -> None:
    rows = []
    for (name, process), own in zip(processes.items(), steps, strict=True):
        times = [sum(process.seconds(*span) for span in own.get(kind, ())) for kind in KINDS]
        rows.append([name, *(f"{each:.1f} s" for each in (*times, process.seconds() - sum(times)))])
    print_table(["", *KINDS, "Start-up and the rest"], *rows)


def compare(options: argparse.Namespace, folder: Path) -> None:
    each_seconds = options.minutes * 60 / options.recordings
    seconds = write_recordings(folder / "recordings", options.speech, options.recordings, each_seconds)
    job = {"whisper": fetched(options.whisper), "mimi": fetched(options.mimi), "spans": cuts_of(folder / "recordings")}
    warm_up()
    processes = contenders(folder, job)
    run_by_turns(list(processes.values()))
    for name, process in processes.items():
        if process.status:
            raise SystemExit(f"{name} failed with {process.last_words()}")
    script = json.loads((folder / "script.json").read_text())
    print_times(processes, seconds)
    print_steps(processes, steps_of(Run(*folder.glob("workspace/runs/*/*/"))), script["steps"])
    rows = agreement.of_rows(folder / "out/latest", script["rows"], CODEBOOKS)
    print_table(["", "Agreement"], ["Cuts", agreement.of_cuts(job["spans"], script["cuts"])], *map(list, rows.items()))


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # the script's too
    with tempfile.TemporaryDirectory(prefix="prebake-bench-") as scratch:
        compare(parse_options(), Path(scratch))
