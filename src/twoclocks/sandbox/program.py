"""From a model's reply and a case's tests to the Python sources that the harness runs. Nothing runs here."""

import ast
import importlib.util
import re
import textwrap
import warnings

from twoclocks.sandbox.fences import fenced

_PYTHON = ("", "python", "python3", "py")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_CODE_STARTS = re.compile(r"^(?:(?:async )?def \w+\(|class \w+[(:]|import \w|from [\w.]+ import |@\w)", re.M)
_MOST_CUTS = 40
# The tags that prompts for Code Llama and MBPP ask for. A closing tag may come alone, if the prompt opened it.
_TAG_OPENS = re.compile(
    r"^ *(?:\[(?:PYTHON|BEGIN|CODE|ANSWER)\]|<(?:code|python|answer|solution)>) *\n?", re.M
)
_TAG_CLOSES = re.compile(
    r"(?:\[(?:/PYTHON|/?DONE|END|/BEGIN|/CODE|/ANSWER)\]|</(?:code|python|answer|solution)>)(?= *$)", re.M
)


def _parse(source: str) -> ast.Module | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            compile(source, "source", "exec", dont_inherit=True)  # Parsing alone allows a stray `return`.
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _defines(source: str, name: str | None) -> bool:
    """Whether the top level defines `name` or, with no name, anything."""
    name = re.escape(name) if name else r"\w+"
    return bool(
        re.search(rf"^(?:(?:async +)?def +{name}\b|class +{name}\b|{name} *= *lambda\b)", source, re.M)
    )


def _only_defines(source: str) -> bool:
    tree = _parse(source)
    return tree is not None and all(isinstance(node, _DEFINITIONS + _IMPORTS) for node in tree.body)


def _without_trailing_prose(code: str, before: str = "") -> str | None:
    """The longest start of `code` that compiles, cut only where a line begins at the margin."""
    margins = [found.start() for found in re.finditer(r"(?<=\n)\S", code)]
    ends = [len(code), *margins[::-1][:_MOST_CUTS]]
    return next((code[:end] for end in ends if _parse(before + code[:end])), None)


def _tagged(reply: str) -> list[str]:
    """The text between each pair of tags, such as `[PYTHON]` and `[/PYTHON]`."""
    if not (_TAG_OPENS.search(reply) or _TAG_CLOSES.search(reply)) or _is_program(reply):
        return []
    before, *opened = _TAG_OPENS.split(reply)
    parts = [before, *opened] if _TAG_CLOSES.search(before) else opened
    # MBPP's prompt also puts the code in single quotes.
    return [re.sub(r"(?s)\A\s*'(?!')(.*)'\s*\Z", r"\1", _TAG_CLOSES.split(part)[0]) for part in parts]


def _is_program(text: str) -> bool:
    """Whether all of it is Python in which no tag stands as a statement, as `[DONE]` could."""
    tree = _parse(text)
    return tree is not None and not any(
        isinstance(node, ast.Expr) and isinstance(node.value, ast.List) for node in tree.body
    )


def _code_in(reply: str, entry_point: str | None) -> str:
    blocks = [code for language, code in fenced(reply) if language in _PYTHON and code.strip()]
    blocks = [part for code in blocks for part in _tagged(code) or [code]]
    if not blocks and (blocks := _tagged(reply)):
        reply = blocks[0]
    if whole := [code for code in map(textwrap.dedent, blocks) if _defines(code, entry_point)]:
        # The last version counts. Other blocks may hold its imports and helpers, or examples of its use.
        others = [code for code in blocks if code != whole[-1] and _only_defines(code)]
        return "\n".join([*others, whole[-1]])
    unfenced = re.split(r"(?m)^ *```", reply)[0]
    if not _defines(unfenced, entry_point):
        # A model that continues an open block starts with the indented body, and then closes the fence.
        return blocks[0] if blocks and not re.match(r"\n*(  |\t)\s*\S", unfenced) else unfenced
    start = _CODE_STARTS.search(unfenced)
    return (
        _without_trailing_prose(unfenced)
        or (start and _without_trailing_prose(unfenced[start.start() :]))
        or unfenced
    )


def solution(reply: str, prompt: str, entry_point: str | None) -> tuple[str, dict[str, str]]:
    """The code that the reply holds, and the sources to run before the tests, by name.

    A `prompt` that is itself Python lends its imports and helpers to a whole function, and its signature
    to a bare body.
    """
    code = _code_in(reply.replace("\r\n", "\n"), entry_point)
    prompt = prompt.rstrip() + "\n"
    stub = next((text for text in (prompt, f"{prompt}    pass\n") if _parse(text)), "")
    if not _defines(stub, entry_point):
        return code, {"solution": code}
    names = re.findall(r"(?m)^(?:async +)?def +(\w+)", stub)
    if _defines(code, entry_point or (names[-1] if names else None)):
        return code, {"prompt": stub, "solution": code}
    body = code.lstrip("\n")
    # A chat reply often loses the indent of its first line, or of every line.
    forms = [body] if body[:1].isspace() else [textwrap.indent(body, "    "), f"    {body}"]
    whole = (form for form in forms if _parse(prompt + form))
    return code, {
        "solution": prompt + (next(whole, None) or _without_trailing_prose(forms[-1], prompt) or body)
    }


def runnable_tests(source: str, entry_point: str | None) -> str:
    """The tests, with a call to each one that they only define. Raises `ValueError` if they cannot judge."""
    if (tree := _parse(source)) is None:
        raise ValueError("are not valid Python")
    for node in tree.body:
        for module in _imported(node):
            if module != "solution" and importlib.util.find_spec(module) is None:
                raise ValueError(f"import {module}, which is not installed beside twoclocks")
    called = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    calls = [
        call
        for node in tree.body
        if isinstance(node, _DEFINITIONS) and node.name not in called
        for call in _calls(node, entry_point)
    ]
    acts = (node for node in tree.body if not isinstance(node, _DEFINITIONS + _IMPORTS))
    if not calls and not any(
        isinstance(n, ast.Assert | ast.Call | ast.Raise) for a in acts for n in ast.walk(a)
    ):
        raise ValueError("check nothing: write assert statements, test_ functions or check(candidate)")
    if any(isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare) for node in tree.body):
        raise ValueError("compare values without `assert`, so they could never fail")
    return "\n".join([source, *calls])


def _imported(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    return [node.module.partition(".")[0]] if isinstance(node, ast.ImportFrom) and node.module else []


def _calls(node: ast.stmt, entry_point: str | None, owner: str = "") -> list[str]:
    if isinstance(node, ast.ClassDef):
        if any(ast.unparse(base).endswith("TestCase") for base in node.bases):
            return [f"_run_unittest({node.name})"]
        methods = node.body if node.name.startswith("Test") else []
        return [call for method in methods for call in _calls(method, None, f"{node.name}().")]
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return []
    needs = len(node.args.args) - len(node.args.defaults) - bool(owner)
    if node.name == "check" and not owner:
        if needs and not entry_point:
            raise ValueError("define check(candidate), but the case names no entry point to pass to it")
        return [f"check({entry_point if needs else ''})"]
    if not node.name.startswith("test"):
        return []
    if needs > 0 or isinstance(node, ast.AsyncFunctionDef):
        raise ValueError(f"hold {node.name}, which needs a test framework: make it a plain function")
    return [f"{owner}{node.name}()"]
