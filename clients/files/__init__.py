"""Recordings on disk. `formats.open_recordings` picks a reader, and every reader gives a `recording.Recording`."""
