"""Networks, fitting, SCP updates and the model registry."""

SAMPLE_LIMITS = 100, 5_000_000  # for training and for an update
