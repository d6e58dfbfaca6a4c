"""The Asset event of a release, which a training DAG can be scheduled on."""

from typing import Any

from airflow.sdk import Asset, AssetAlias, Context
from airflow.sdk.execution_time.context import InletEventsAccessor

_EXTRA = ("release", "locations", "samples", "rows", "rejected", "skipped", "computed")


def releases_of(dag_id: str) -> AssetAlias:
    """An alias, because an Asset among a task's outlets would have an event on every night, changed or not."""
    return AssetAlias(f"{dag_id} releases")


def announce(recipe: str, summary: dict[str, Any], context: Context) -> None:
    """Of a release that is in place, unless it has its event.

    Airflow stores an event only as its task succeeds. So its own record says what is owed, and no note of ours: what
    a task did not live to announce, its retry does, or the next night.
    """
    asset = Asset(f"prebake/{recipe}")
    newest = InletEventsAccessor(asset.name, asset.uri).ascending(False).limit(1)
    if summary.get("changed") or summary["release"] not in [(event.extra or {}).get("release") for event in newest]:
        context["task"].log.info("Release %s is an event of the Asset %s", summary["release"], asset.name)
        context["outlet_events"][releases_of(context["ti"].dag_id)].add(asset, {key: summary[key] for key in _EXTRA})
