"""The gateway: a server on loopback that meters and records the model calls of a user's app."""
