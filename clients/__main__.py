"""`python -m doastream.clients` is the `doastream` command."""

from doastream.clients.cli import main

if __name__ == "__main__":
    main()
