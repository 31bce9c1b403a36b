"""The guarded runner for code that a model wrote."""
