"""prebake's pages inside Airflow's UI."""
