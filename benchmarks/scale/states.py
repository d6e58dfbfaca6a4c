"""Merge's memory on 10 GB of teacher states, against that on 1 GB."""

import shutil

from benchmarks.scale.corpus import add_clips, write_recipe
from benchmarks.scale.figures import Figure, folder_bytes, in_stages

ROW_BYTES = 10 * 50 * 768 * 2  # ten seconds


def measure(folder, size):
    peaks = []
    for wanted in (1e9 * size, 10e9 * size):
        add_clips(root := folder / "states", range(round(wanted / ROW_BYTES)))
        stages = in_stages(write_recipe(root, states=True, pretend_seconds=10))
        merge, gigabytes = stages["merge"], folder_bytes(root / "out" / "releases") / 1e9
        shutil.rmtree(root)
        peaks.append(merge.peak_gb)
        yield Figure(f"{gigabytes:.1f} GB of states: peak memory of merge", merge.peak_gb, "GB", at_most=2)
    yield Figure("Memory for ten times the bytes", peaks[1] / peaks[0], "times", at_most=1.2)
    for stage in ("precompute", "merge", "publish"):
        yield Figure(f"Processor time of {stage}, for each GB", stages[stage].cpu_seconds / gigabytes, "s")
