"""Estimates for programs (`log`), for people watching (`live`), and for people who come afterwards (`summary`)."""
