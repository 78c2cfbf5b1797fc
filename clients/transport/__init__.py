"""How clients reach a running service: its sockets, its HTTP routes, and the pace at which blocks are sent."""
