"""The worker process, which wraps the pipeline's follower in sockets and keeps the saved state."""
