"""Runs a solution and its tests inside the guarded runner. Standard library only.

It prints the job's mark only after the last test, so no early exit can look like a pass.
"""

import json
import linecache
import os
import sys
import traceback
import types
from typing import Any


def _run_unittest(*classes: Any) -> None:
    import unittest

    result = unittest.TestResult()
    unittest.TestSuite(map(unittest.defaultTestLoader.loadTestsFromTestCase, classes)).run(result)
    if failed := result.failures + result.errors:
        raise AssertionError(f"{failed[0][0]}: {failed[0][1].strip().splitlines()[-1]}")
    if not result.wasSuccessful() or result.testsRun == len(result.skipped):
        raise AssertionError("no test ran to a pass")


def _explain(error: BaseException) -> list[str]:
    """The error, and the line of the tests that met it. The scorer shortens them, once it has masked secrets."""
    said = traceback.format_exception_only(error)[-1]
    lines = [frame.line for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "tests"]
    return [" ".join(text.split())[:8000] for text in (said, (lines and lines[-1]) or "")]


def main() -> None:
    with open("job.json") as file:
        job = json.load(file)
    os.remove("job.json")
    report, write, leave, pid = os.dup(1), os.write, os._exit, os.getpid()
    module = sys.modules["solution"] = types.ModuleType("solution")
    if "unittest" in job["sources"]["tests"]:
        import unittest

        vars(unittest)["main"] = lambda *_, **__: None  # It would exit before the mark.
        vars(module)["_run_unittest"] = _run_unittest
    verdict = "passed"
    try:
        for name, source in job["sources"].items():
            linecache.cache[name] = (len(source), None, source.splitlines(True), name)
            # A `__main__` block in the solution is a demonstration; one in the tests runs them.
            module.__name__ = "__main__" if name == "tests" else "solution"
            exec(compile(source, name, "exec"), vars(module))
    except BaseException as error:
        verdict = "failed " + "\t".join(_explain(error))
    if os.getpid() == pid:
        write(report, f"\n{job['mark']} {verdict}\n".encode(errors="replace"))
    leave(0)


if __name__ == "__main__":
    main()
