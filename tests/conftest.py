import subprocess
import sys

COMPILE = (
    "from doastream.service.pipeline import follower, reducer; reducer.warm_up_reducer(); follower.warm_up_follower()"
)


def pytest_sessionstart(session):
    """Compile first, elsewhere. A process that compiles rounds differently from those that load its cache."""
    if not hasattr(session.config, "workerinput"):
        subprocess.run([sys.executable, "-c", COMPILE], check=True)
