"""The user's own code: how it is named, loaded, called, and told from its edits.

`code` is the way in. `loaded` holds a function in the process that runs it. Its code is found by `named` and
`imports`, or by `held` for a callable. `observe` sees what it reads, `digests` says what that holds, and `reads`
keeps both in the ledger. Another program cannot be observed, so `mentions` finds its files from their text.

Nothing is imported here, since each of an app's processes loads a few of these modules and must start quickly.
"""
