"""Each runner runs a `Job`, and knows nothing of stages. Only the Docker runner needs Airflow."""
