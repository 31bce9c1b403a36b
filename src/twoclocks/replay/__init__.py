"""An HTTP endpoint that serves recorded replies with set delays, limits and faults."""
