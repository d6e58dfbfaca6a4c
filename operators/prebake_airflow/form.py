"""The form that triggers a recipe's DAG, and the flags of `prebake download` that it stands for."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import Param

from prebake.plan.shards import MAX_SHARDS
from prebake.store.run import RunOptions


def trigger_form() -> Any:
    def number(title: str, description: str, **limits: Any) -> Param:
        return Param(None, type=["null", "integer"], title=title, description=description, minimum=1, **limits)

    def switch(title: str, description: str, default: bool = False) -> Param:
        return Param(default, type="boolean", title=title, description=description)

    return {
        "limit": number("Preview", "Take only this many samples, and publish nothing."),
        "publish": switch("Publish", "Turn off to build the release and its report, and change no destination.", True),
        "shards": number("Shards", "For each feature. Leave empty to go by the amount of work.", maximum=MAX_SHARDS),
        "allow_shrink": switch("Allow shrink", "Publish even if a source loses more rows than max_shrink."),
        "retry_rejects": switch("Retry rejects", "Try the remembered rejects again."),
        "update_models": switch(
            "Move the model pin", "Take each Hub model's newest commit. New weights recompute all."
        ),
    }


def download_flags(params: Mapping[str, Any]) -> list[str]:
    options = RunOptions.model_validate({"no_publish": not params.get("publish", True), **params})
    return [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options if value]
