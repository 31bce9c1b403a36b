"""The TLS context of a client that speaks only plain HTTP."""

import ssl


def trusting_none() -> ssl.SSLContext:
    """A context with no certificates, which are slow to load. Any TLS connection that uses it fails."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
