"""The budget clock: every model call is paced, reserved in the ledger, sent and settled."""
