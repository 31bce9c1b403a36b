"""Turning a promptfoo config into a sweep. Nothing in the config is run, and no address in it is called."""
