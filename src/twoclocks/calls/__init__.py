"""Model calls: each is paced, reserved in the ledger, sent once and settled."""
