"""Event detection, features, ONNX models, verdicts and the drift test."""
