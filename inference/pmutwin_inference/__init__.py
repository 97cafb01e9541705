"""Event detection, features, ONNX models, verdicts and the drift test."""

import os

# ONNX Runtime sends usage data to its maker unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
