"""Model providers: how to reach an endpoint, and how to read what it answers."""
