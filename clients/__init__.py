"""The library (`sender`, `subscriber`, `offline`), and a folder for each thing that the command line does with it."""
