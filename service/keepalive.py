"""TCP keepalive for every ZeroMQ socket. Without it, a peer whose machine lost power would count as there for ever."""

ZMQ_KEEPALIVE = {
    "tcp_keepalive": 1,
    "tcp_keepalive_idle": 10,  # With the next two, a peer that answers nothing is given up after 20 s.
    "tcp_keepalive_intvl": 2,
    "tcp_keepalive_cnt": 5,
    "connect_timeout": 5000,  # In ms. The kernel's own tries would grow a minute apart while the machine is off.
}
