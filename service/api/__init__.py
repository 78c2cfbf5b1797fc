"""The HTTP process. It holds only caches, and asks ingest and the worker for everything else."""
