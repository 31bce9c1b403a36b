"""Prefect tasks: states, cache keys and artifacts. None has retries."""
