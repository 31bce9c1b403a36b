"""Loading a user's code changes `sys.path`, so each test has its own."""

import sys

import pytest


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
