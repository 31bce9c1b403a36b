"""The socket of a server that twoclocks starts."""

import socket

from twoclocks.errors import BadInput


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise BadInput(
            f"Cannot listen on {host}, port {port}: {error}. Choose another host or port."
        ) from None
    # Headers and body are written apart; with Nagle's algorithm the body would wait for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_url(listener: socket.socket) -> str:
    """The address by which this machine reaches it."""
    bound, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound, bound)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
