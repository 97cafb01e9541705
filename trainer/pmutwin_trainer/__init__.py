"""Networks, fitting, SCP updates and the model registry."""
