"""Frames, messages and their wire form, and errors."""
