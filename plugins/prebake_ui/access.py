"""Who may see a dataset: whoever has logged in to Airflow, and may read the dataset's DAG."""

from collections.abc import Callable

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models import DagModel


def readable_datasets(user: GetUserDep) -> Callable[[str], bool]:
    def may_read(dataset: str) -> bool:
        dag_id = f"prebake_{dataset}"
        details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
        return get_auth_manager().is_authorized_dag(method="GET", details=details, user=user)

    return may_read
