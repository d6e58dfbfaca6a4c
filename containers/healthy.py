"""`healthy.py COMPONENT` exits 0 if the API server has its heartbeat. `airflow jobs check` costs seconds each time."""

import json
import sys
from urllib.request import urlopen

with urlopen("http://api-server:8080/api/v2/monitor/health", timeout=10) as reply:
    sys.exit(json.load(reply)[sys.argv[1]]["status"] != "healthy")
