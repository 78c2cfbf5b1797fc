"""The message schemas, the pipeline, the three processes and their supervisor."""
