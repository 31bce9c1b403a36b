"""Variants: the things under test. Each is a program that answers a case, and may call models to do so."""
