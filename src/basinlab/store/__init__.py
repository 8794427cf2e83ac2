"""Writes and reads results. The only user of MLflow."""

import os
import warnings

# Before MLflow is imported: by default it reports its use, and fetches a catalogue of models.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
# MLflow imports tqdm, which warns in a notebook without ipywidgets. basinlab shows none of its bars.
warnings.filterwarnings("ignore", "IProgress not found", module="tqdm")
