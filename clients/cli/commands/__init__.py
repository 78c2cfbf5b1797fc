"""The commands. They import NumPy, pydantic and ZeroMQ late, so that `--help` is quick."""
