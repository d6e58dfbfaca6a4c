"""365 nights that each add two files to 2,000. They run in this process, so that start-up hides nothing."""

import time
from statistics import mean

from benchmarks.scale.corpus import add_clips, let_settle, write_recipe
from benchmarks.scale.figures import Figure

from prebake.stages.assembly.parts import MAX_SMALL_PARTS
from prebake.stages.pipeline import run_recipe
from prebake.store.run import RunOptions

FILES, EACH_NIGHT = 2000, 2
COMPARED = 64  # nights at either end: long enough to hold whole cycles of compaction


def measure(folder, size):
    add_clips(folder, range(FILES))
    let_settle()
    recipe, workspace = write_recipe(folder, pretend_seconds=10), folder / ".prebake"
    run_recipe(recipe, workspace, RunOptions())
    costs, parts, segments = [], [], []
    for night in range(round(365 * size)):
        add_clips(folder, range(rows := FILES + night * EACH_NIGHT, rows + EACH_NIGHT))
        started = time.process_time()
        summary = run_recipe(recipe, workspace, RunOptions())
        costs.append((time.process_time() - started, summary.rows))
        parts.append(len(list(folder.glob("out/latest/data/*.parquet"))))
        segments.append(len(list(workspace.glob("cache/*/rows-*.parquet"))))
    yield Figure("Rows at the end", summary.rows, at_least=rows + EACH_NIGHT)
    yield Figure("Most parts on any night", max(parts), at_most=MAX_SMALL_PARTS)
    yield Figure("Most cache segments on any night", max(segments), at_most=2 * MAX_SMALL_PARTS)
    first, last = (mean(seconds for seconds, _ in each) for each in (costs[:COMPARED], costs[-COMPARED:]))
    growth = mean(rows for _, rows in costs[-COMPARED:]) / mean(rows for _, rows in costs[:COMPARED])
    yield Figure(f"Processor time of a night, over the first {COMPARED}", first, "s")
    yield Figure("Rows of the last nights, against the first", growth, "times")
    yield Figure("Time of the last nights, against the first", last / first, "times", at_most=round(growth, 2))
