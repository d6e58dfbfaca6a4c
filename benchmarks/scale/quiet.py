"""A night with nothing new in 100,000 files and their table of transcripts."""

import os
import time
from statistics import median

import pyarrow.parquet as pq
from benchmarks.scale.corpus import add_clips, let_settle, write_recipe
from benchmarks.scale.figures import Figure, prebake

ROUNDS = 3
FAIL_ON_MEDIA = """
import os, sys
def watch(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".wav"):
        print("It opened", arguments[0], file=sys.stderr, flush=True)
        os._exit(1)
sys.addaudithook(watch)
from prebake.cli import main
main()
"""


def measure(folder, size):
    add_clips(folder, range(round(100_000 * size)))
    let_settle()
    prebake("run", recipe := write_recipe(folder, pretend_seconds=10), "--json")
    rounds = [(walk_and_stat(folder / "clips"), prebake("run", recipe, "--json")) for _ in range(ROUNDS)]
    walks, nights = zip(*rounds, strict=True)
    walk, night = median(walks), median(each.seconds for each in nights)
    yield Figure("A bare os.walk and os.stat", walk, "s")
    yield Figure("The whole run, as a process", night, "s")
    yield Figure("Against the walk", night / walk, "times", at_most=10)
    yield Figure("Peak memory", max(each.peak_gb for each in nights), "GB", at_most=1)

    # Pages have checksums, so a run that read one of these would set its file aside, or fail.
    files = list(folder.glob(".prebake/cache/*/rows-*.parquet"))  # the release's parts are read, for bit rot
    yield Figure("Cached bytes overwritten with zeros", sum(map(blank_features, files)) / 1e6, "MB", at_least=0.1)
    result = prebake("run", recipe, "--json", python=("-c", FAIL_ON_MEDIA)).result
    noticed = result["computed"] + result["changed"] + sum(not path.exists() for path in files)
    yield Figure("Signs that a run then read them, or opened media", noticed, at_most=0)


def walk_and_stat(root):
    started = time.monotonic()
    for folder, _, names in os.walk(root):
        for name in names:
            os.stat(os.path.join(folder, name))
    return time.monotonic() - started


def blank_features(path):
    footer, status, blanked = pq.read_metadata(path), path.stat(), 0
    with path.open("r+b") as file:
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for column in map(group.column, range(group.num_columns)):
                if column.path_in_schema.startswith("layer_"):
                    file.seek(column.data_page_offset)
                    blanked += file.write(bytes(column.total_compressed_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return blanked
