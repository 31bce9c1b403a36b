"""Prefect flows. Each reads as a short sequence of tasks."""
