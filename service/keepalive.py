"""TCP keepalive for every ZeroMQ socket. Without it, a peer whose machine lost power would count as there for ever."""

# A peer that answers nothing is given up after 20 s.
ZMQ_KEEPALIVE = {"tcp_keepalive": 1, "tcp_keepalive_idle": 10, "tcp_keepalive_intvl": 2, "tcp_keepalive_cnt": 5}
