"""Ingest and the worker, which wrap the pipeline in sockets, and what any process needs to run unattended."""
