"""A supervised process. Its standard input is a socket to the supervisor, and starts with the settings."""

import socket
import sys

from doastream.service.runtime.lifeline import FAILED
from doastream.service.runtime.start import run_process
from doastream.service.settings import ServiceSettings

supervisor = socket.socket(fileno=sys.stdin.fileno())
try:
    run_process(sys.argv[1], ServiceSettings.model_validate_json(sys.stdin.buffer.readline()), supervisor)
except (OSError, ValueError) as error:
    supervisor.sendall(FAILED + str(error).encode())
    sys.exit(1)
