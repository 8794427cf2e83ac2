"""Writes and reads results. The only user of MLflow."""

import os

# Before MLflow is imported: by default it reports its use, and fetches a catalogue of models.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
