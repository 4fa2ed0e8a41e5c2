"""Joins modules of this package into the one file that is timed and then handed to the user.

It works on whole lines, so the result keeps the comments and the formatting of its sources. `reader/__init__.py` has
the rules that those sources follow.
"""

import ast
import importlib.util
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

PLACEHOLDERS = "arraybench.reader.placeholders"
INDENT = 4


def source_of(module: str) -> str:
    found: Any = importlib.util.find_spec(module)
    return str(found.loader.get_source(module))


def names_in(node: ast.AST) -> set[str]:
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}


def depends_on_settings_alone(test: ast.expr) -> bool:
    return "SETTINGS" in names_in(test) and names_in(test) <= {"SETTINGS", "len", "bool"}


def without_other_variants(text: str, settings: dict[str, Any]) -> str:
    """Replaces each `if` that depends on the settings alone by the branch that applies."""
    lines: list[str | None] = list(text.splitlines())

    def visit(node: ast.AST) -> None:
        if not (isinstance(node, ast.If) and depends_on_settings_alone(node.test)):
            for child in ast.iter_child_nodes(node):
                visit(child)
            return
        holds = eval(ast.unparse(node.test), {"SETTINGS": settings})
        body_end, end = node.body[-1].end_lineno or 0, node.end_lineno or 0
        is_elif = bool(node.orelse) and node.orelse[0].col_offset == node.col_offset
        if holds:
            kept = range(node.test.end_lineno or 0, body_end)
        else:
            kept = range(body_end if is_elif else body_end + 1, end)
        for number in range(node.lineno - 1, end):
            if number not in kept:
                lines[number] = None
            elif (line := lines[number]) and (holds or not is_elif):
                lines[number] = line[INDENT:]
        for child in node.body if holds else node.orelse:
            visit(child)

    visit(ast.parse(text))
    return "\n".join(line for line in lines if line is not None)


@dataclass
class Statement:
    """One at the top level of a module, with the comments above it."""

    node: ast.stmt
    lines: dict[int, str]

    def names(self) -> set[str]:
        """Those that it defines."""
        if isinstance(self.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return {self.node.name}
        if isinstance(self.node, ast.AnnAssign):
            return names_in(self.node.target)
        return {name for target in getattr(self.node, "targets", []) for name in names_in(target)}

    def drop_method(self, method: ast.FunctionDef) -> None:
        assert isinstance(self.node, ast.ClassDef)
        self.node.body.remove(method)
        first = method.decorator_list[0].lineno if method.decorator_list else method.lineno
        for number in range(first, (method.end_lineno or 0) + 1):
            del self.lines[number]


def statements_of(module: str, settings: dict[str, Any], seen: set[str]) -> Iterator[Statement]:
    """Those of `module`, each after those of the modules of this package that it imports."""
    if module in seen:
        return
    seen.add(module)
    text = without_other_variants(source_of(module), settings)
    lines = dict(enumerate(text.splitlines(), 1))
    docstring, *nodes = ast.parse(text).body
    end = docstring.end_lineno or 0
    for node in nodes:
        start, end = end + 1, node.end_lineno or 0
        if isinstance(node, ast.ImportFrom) and node.level:
            other = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from statements_of(other, settings, seen)
        else:
            yield Statement(node, {number: lines[number] for number in range(start, end + 1)})


def reachable(statements: list[Statement], roots: set[str]) -> list[Statement]:
    """What `roots` use. Of other classes, a method goes if nothing mentions its name."""
    definitions: dict[str, Statement] = {}
    for statement in statements:
        for name in statement.names():
            assert definitions.setdefault(name, statement) is statement, f"two modules define {name}"
    while True:
        used, waiting = set(roots), list(roots)
        while waiting:
            new = names_in(definitions[waiting.pop()].node) & definitions.keys() - used
            used |= new
            waiting += new
        kept = [statement for statement in statements if statement.names() & used or not statement.names()]
        called = {node.attr for one in kept for node in ast.walk(one.node) if isinstance(node, ast.Attribute)}
        unused = [
            (statement, method)
            for statement in kept
            if isinstance(statement.node, ast.ClassDef) and statement.node.name not in roots
            for method in statement.node.body
            if isinstance(method, ast.FunctionDef) and method.name not in called and not method.name.startswith("__")
        ]
        if not unused:
            return kept
        for statement, method in unused:
            statement.drop_method(method)


def import_lines(imports: list[Statement], used: set[str]) -> str:
    """The standard library's and then the others, without those that are no longer needed."""
    plain, members = set(), defaultdict[str, set[str]](set)
    for statement in imports:
        line = statement.lines[statement.node.lineno]
        if isinstance(node := statement.node, ast.ImportFrom):
            members[node.module or ""] |= {alias.name for alias in node.names} & used
        elif isinstance(node, ast.Import):
            (alias,) = node.names
            # An import that is there for its side effect has a comment on its line.
            if (alias.asname or alias.name.partition(".")[0]) in used or "#" in line:
                plain.add(line)
    lines = sorted(plain)
    lines += sorted(f"from {module} import {', '.join(sorted(names))}" for module, names in members.items() if names)
    standard = [line for line in lines if re.split(r"[ .]", line)[1] in sys.stdlib_module_names]
    return "\n".join([*standard, "", *(line for line in lines if line not in standard)]).strip()


def assemble(modules: list[str], roots: set[str], settings: dict[str, Any], docstring: str) -> str:
    """A module that defines `roots` as `modules` do under these settings, and holds only what they need."""
    seen = {PLACEHOLDERS}
    statements = reachable([one for module in modules for one in statements_of(module, settings, seen)], roots)
    imports = [one for one in statements if isinstance(one.node, ast.Import | ast.ImportFrom)]
    blocks = [one for one in statements if isinstance(one.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)]
    constants = [one for one in statements if one not in imports and one not in blocks]

    def text_of(statement: Statement) -> str:
        """Without the blank lines that stood round what was left out."""
        text = "\n".join(statement.lines.values()).strip()
        return re.sub(r"\n{3,}", "\n\n", text).replace(":\n\n", ":\n")

    code = "\n\n\n".join(["\n".join(map(text_of, constants)), *map(text_of, blocks)])
    code = re.sub(r"  # type: ignore.*", "", code)
    if needed := {key: settings[key] for key in re.findall(r'SETTINGS\["(\w+)"\]', code)}:
        code = f"SETTINGS = {needed!a}\n{code}"
    return f'"""{docstring}"""\n\n{import_lines(imports, names_in(ast.parse(code)))}\n\n{code}\n'
