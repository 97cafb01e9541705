"""Recordings and live streams from PMUs, historians and simulators, read into frames."""

from pmutwin_recordings.recording import Recording, open_recording

__all__ = ["Recording", "open_recording"]
