"""The message schemas, the pipeline, the three processes (ingest, worker and api), and the runtime under them."""
