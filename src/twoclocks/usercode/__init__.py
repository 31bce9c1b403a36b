"""The user's own Python functions: how they are named, loaded, called, and told from their edits.

`code` is the way in. A function's code is found by `named` and `imports`, or by `held` for a callable.
`observe` sees what it reads, `digests` says what that holds, and `reads` keeps both in the ledger.
"""

from twoclocks.usercode.code import Globs, UserCode, Watching
from twoclocks.usercode.held import ignoring_own_changes
from twoclocks.usercode.threads import on_callers_loop, on_own_thread

__all__ = ["Globs", "UserCode", "Watching", "ignoring_own_changes", "on_callers_loop", "on_own_thread"]
