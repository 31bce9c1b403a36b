"""`twoclocks view`: the ledger in a browser, read-only."""
