"""Registers the pages with Airflow. Every Airflow process imports this, so it imports next to nothing."""

from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

AIRFLOW_ROOT = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")


class _Pages:
    """An ASGI app that is built at its first request."""

    @cached_property
    def _app(self) -> Any:
        from prebake_ui.access import readable_datasets
        from prebake_ui.pages import create_app, find_workspace

        return create_app(find_workspace(), readable_datasets, home=f"{AIRFLOW_ROOT}/")

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self._app(scope, receive, send)


class PrebakePlugin(AirflowPlugin):
    name = "prebake"
    fastapi_apps = [{"name": "prebake", "app": _Pages(), "url_prefix": "/prebake"}]
    external_views = [
        {"name": "Datasets", "href": f"{AIRFLOW_ROOT}/prebake/", "destination": "nav", "url_route": "prebake"}
    ]
