"""A way into a network namespace that has only loopback: a Unix socket, which leads to one port outside.

Run as `tunnel.py SOCKET PORT COMMAND...` inside the namespace, it serves that socket on PORT and runs the command.
"""

import contextlib
import socket
import subprocess
import sys
import threading


def forward(listener, connect, heard=None):
    """Join each connection to a new one. `heard` gets all that comes back, with an entry for each connection."""

    def copy(source, sink, kept):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                kept += data
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with contextlib.suppress(OSError):
            while True:
                near, far, back = listener.accept()[0], connect(), bytearray()
                if heard is not None:
                    heard.append(back)
                for ends in ((near, far, bytearray()), (far, near, back)):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _connect(path):
    far = socket.socket(socket.AF_UNIX)
    far.connect(path)
    return far


if __name__ == "__main__":
    _, path, port, *command = sys.argv
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    forward(socket.create_server(("127.0.0.1", int(port))), lambda: _connect(path))
    sys.exit(subprocess.call(command))
