"""TCP keepalive for every socket. Without it, a peer whose machine lost power would count as there for ever."""

IDLE_S, INTERVAL_S, PROBES = 10, 2, 5  # So a peer that answers nothing is given up after 20 s.
CONNECT_S = 5  # The kernel's own tries would grow a minute apart while the machine is off.

ZMQ_KEEPALIVE = {
    "tcp_keepalive": 1,
    "tcp_keepalive_idle": IDLE_S,
    "tcp_keepalive_intvl": INTERVAL_S,
    "tcp_keepalive_cnt": PROBES,
    "connect_timeout": 1000 * CONNECT_S,
}
