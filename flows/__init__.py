"""What is stale, in which order it is computed, and on which server and cluster."""

import os

# Prefect reads these when it is first imported, in whichever process runs a flow.
os.environ.update(DO_NOT_TRACK="1", PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false")
