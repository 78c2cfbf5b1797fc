"""Measuring a calibration: listening to references, then making, updating or checking the file."""
