"""Measurements. `python -m benchmarks` prints the tables that the docs show."""
