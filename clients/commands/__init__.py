"""One module for each command. They import NumPy, pydantic and ZeroMQ late, so that `--help` is quick."""
