"""The user's own Python functions: how they are named, loaded, called, and told from their edits.

- `code`: `UserCode`, the setting that names a function.
- `threads`: where functions run.
- `named` and `imports`: a function that is named by its file, and the modules that it imports.
- `held`: a callable that was passed from Python, and the values that it holds.
- `mentions`: the strings in code that may name a file or an environment variable.
- `files` and `written`: the files that those strings name, apart from what the app writes. These two serve
  an app in any language.
- `dependencies`: modules, files and variables together.
"""

from twoclocks.usercode.code import UserCode
from twoclocks.usercode.files import Globs, Watching
from twoclocks.usercode.held import ignoring_own_changes
from twoclocks.usercode.threads import on_callers_loop, on_own_thread

__all__ = ["Globs", "UserCode", "Watching", "ignoring_own_changes", "on_callers_loop", "on_own_thread"]
