"""The ingest process, which wraps the pipeline's reducer in sockets."""
