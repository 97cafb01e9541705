"""Grids, power flow, the batch engine, scenarios, CCT search and PMU emulation."""
