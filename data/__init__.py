"""The demo and the example sweeps."""
