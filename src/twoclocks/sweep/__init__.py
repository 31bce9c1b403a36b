"""Sweeps: the plan, the rules of the ledger, dispatch and the summary."""
