"""Ports for servers that cannot pick their own, or that must come back on the same one."""

import contextlib
import socket


@contextlib.contextmanager
def reserved_port():
    """Bound and never listening: the system gives it to no one else, and a server with SO_REUSEADDR can use it."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("", 0))  # macOS lets 127.0.0.1 share a port only with the wildcard address.
        yield held.getsockname()[1]
