"""A first run over 100,000 samples in 100 Parquet files, a quiet night, and a night with one new file."""

from benchmarks.scale.corpus import add_shards, let_settle, write_recipe
from benchmarks.scale.figures import Figure, in_stages


def measure(folder, size):
    files = max(round(100 * size), 1)
    for night, new in {"First run": range(files), "Quiet night": [], "One new file": [files]}.items():
        add_shards(folder, new)
        let_settle()
        stages = in_stages(write_recipe(folder, pretend_seconds=10))
        for stage in ("download", "merge"):
            yield Figure(f"{night}: {stage}, processor time", stages[stage].cpu_seconds, "s")
            yield Figure(f"{night}: {stage}, peak memory", stages[stage].peak_gb, "GB", at_most=2)
