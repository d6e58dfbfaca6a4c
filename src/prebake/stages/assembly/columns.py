"""Puts a row's columns side by side: the source's, then each feature's, cached or derived."""

import pyarrow as pa

from prebake.features.rounds import text_filler
from prebake.plan.known import Known, value_of
from prebake.plan.ledger import filled_text, source_text
from prebake.recipe import Recipe
from prebake.stages.assembly.accounts import SettledRows


def gather(rows: SettledRows, recipe: Recipe, known: Known) -> pa.Table:
    table, text = rows.partition.metadata, source_text(rows.partition)
    for step, (feature, entries) in enumerate(zip(recipe.features, rows.entries, strict=True)):
        computed = known.lookup(step).cache.gather(entries)
        derived = {column.name: column for column in feature.columns if column.derive}
        for name in known.records[step].columns:
            own = name.removeprefix(feature.prefix)
            table = table.append_column(
                name, value_of(derived[own], computed, text) if own in derived else computed[own]
            )
    if filler := text_filler(recipe.features):
        filling = table[recipe.features[filler.step].prefix + filler.column.name]
        table = table.set_column(table.column_names.index("text"), "text", filled_text(table, filling))
    return table
