"""The kill drill: kill a sweep at seeded points, resume it, and check what the ledger promises."""
