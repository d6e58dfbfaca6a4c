"""The Asset event of a changed release, which a training DAG can be scheduled on."""

from typing import Any

from airflow.sdk import Asset, AssetAlias, Context

from prebake.store.release import Release

_COUNTS = ("samples", "rows", "rejected", "skipped", "computed")


def releases_of(dag_id: str) -> AssetAlias:
    """An alias, because an Asset among a task's outlets would have an event on every night, changed or not."""
    return AssetAlias(f"{dag_id} releases")


def announce(built: Release, summary: dict[str, Any], context: Context) -> None:
    # An attempt may have switched the destination and died. Its retry finds no change, and still owes the event.
    reached = summary["changed"] or (summary["published"] and summary["release"] == built.id)
    state = context["task_state_store"]
    if reached and state.get("announced") != built.id:
        extra = {key: summary[key] for key in ("release", "locations", *_COUNTS)}
        context["outlet_events"][releases_of(context["ti"].dag_id)].add(Asset(f"prebake/{built.recipe}"), extra)
        state.set("announced", built.id)
