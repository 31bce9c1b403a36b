"""All that a function depends on outside the process: modules, other files and environment variables."""

import os
from dataclasses import dataclass
from pathlib import Path

from twoclocks.usercode.files import Files, Watching, project_top
from twoclocks.usercode.imports import Imports, is_installed
from twoclocks.usercode.mentions import Mentions
from twoclocks.usercode.written import Covers, digest_of


@dataclass(frozen=True)
class Dependencies:
    """`files` has each file's digest, modules too. `covers` tells whether a new file would join them."""

    files: dict[Path, str]
    variables: dict[str, str]
    covers: Covers

    def described(self, folder: Path, root: Path) -> list[tuple[str, str]]:
        """Names and contents, the same wherever the project that holds `folder` is checked out."""
        top = project_top(folder, root.resolve())
        files = [
            (os.path.relpath(file, folder) if file.is_relative_to(top) else file.name, digest)
            for file, digest in self.files.items()
        ]
        return sorted([*files, *((f"${name}", value) for name, value in self.variables.items())])


def dependencies_of(imports: Imports, root: Path, watching: Watching, folders: set[Path]) -> Dependencies:
    """Follow what the modules mention. `folders` hold further code of the function's."""
    while True:
        variables = imports.mentions.variables()
        mentions = Mentions()
        mentions |= imports.mentions
        for value in variables.values():
            mentions.add(value)
        files = Files(root, watching, folders | {file.parent for file in imports.files})
        files.add_mentioned(mentions)
        # A script that is named by its path may be run, and has imports of its own.
        scripts = {file for file in files.digests if file.suffix == ".py" and not is_installed(file)}
        if scripts <= imports.files:
            break
        for script in scripts:
            imports.add_file(script)
    modules = {file: digest_of(file) or "" for file in imports.files}
    return Dependencies(files.digests | modules, variables, files.covers)
