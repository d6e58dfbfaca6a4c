"""prebake on Airflow. Nothing is imported here, because embedded Airflow must be configured first."""
