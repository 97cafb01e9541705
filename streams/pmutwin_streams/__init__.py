"""Faust agents, Kafka clients, service loops and metrics."""
