"""The shape of the source: who may import whom, and who may touch what."""

import ast
import re
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import dcosim

ROOT = Path(dcosim.__file__).parent
#: Each may import only from those before it.
LAYERS = [
    {"errors", "_types"},
    {"_checks", "_extras"},
    {"_kernels"},
    {"_storage"},
    {"_runtime"},
    {"_matrix"},
    {"_embedding", "_neighbors"},
    {"_xsim", "_blockmodel"},
    {"_mixture"},
    {"_text"},
    {"_ingest"},
    {"_display"},
    {"_retrieval"},
    {"_corpus"},
    {"_results"},
    {"_estimators", "datasets", "metrics"},
    {"_report"},
    {"plot"},
    {"_cli"},
    {"__init__", "__main__"},
]
DEPTH = {name: number for number, layer in enumerate(LAYERS) for name in layer}
METHODS = {"_embedding", "_neighbors", "_xsim", "_blockmodel", "_mixture"}
MODULES = {
    path.relative_to(ROOT).with_suffix("").parts: ast.parse(path.read_text(encoding="utf-8"))
    for path in ROOT.rglob("*.py")
}


def imports_of(module):
    """The dcosim modules and names that a module imports, anywhere in it, as tuples."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            found = [tuple(alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = ("dcosim", *module[: len(module) - node.level]) if node.level else ()
            home = (*base, *(node.module.split(".") if node.module else ()))
            found = [(*home, alias.name) for alias in node.names]
        else:
            continue
        yield from (each[1:] for each in found if each[0] == "dcosim")


def layer_of(target):
    """A public name counts as the layer that defines it, and the bare package as the last one."""
    if not target:
        return "plot"
    return dcosim._HOMES.get(target[0], target[0]).split(".")[0]


def edges():
    for module in MODULES:
        for target in set(imports_of(module)) - {("__version__",)}:
            if layer_of(target) != module[0]:
                yield module, layer_of(target)


def test_no_layer_imports_upward():
    assert [edge for edge in edges() if DEPTH[edge[1]] >= DEPTH[edge[0][0]]] == []


def test_reading_knows_nothing_of_the_methods():
    readers = {"_text", "_ingest", "_corpus"}
    assert [edge for edge in edges() if edge[0][0] in readers and edge[1] in METHODS] == []


def test_no_modules_import_each_other_in_a_circle():
    def module_of(target):
        return next((m for m in (target, target[:-1]) if m in MODULES), None)

    graph = {m: {module_of(t) for t in imports_of(m)} - {None, m} for m in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def is_private(name):
    return name.startswith("_") and not name.endswith("_")


def members_defined_in(tree):
    """The names that a module's classes declare, and those that it sets on `self`."""
    for node in ast.walk(tree):
        for line in node.body if isinstance(node, ast.ClassDef) else ():
            targets = getattr(line, "targets", [getattr(line, "target", line)])
            yield from (getattr(each, "name", getattr(each, "id", "")) for each in targets)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield from [node.attr] if ast.unparse(node.value) == "self" else ()


def members_used_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            yield str(getattr(node.args[1], "value", ""))


def test_no_package_uses_anothers_private_members():
    owners = defaultdict(set)
    for module, tree in MODULES.items():
        for name in filter(is_private, members_defined_in(tree)):
            owners[name].add(module[0])
    used = {(m, name) for m, tree in MODULES.items() for name in members_used_in(tree)}
    for path in ROOT.rglob("templates/*.html"):
        module = path.relative_to(ROOT).parts
        used |= {(module, name) for name in re.findall(r"\.(_\w+)", path.read_text("utf-8"))}
    assert {"_dataset", "_clusters"} <= set(owners)
    assert sorted((m, name) for m, name in used if m[0] not in owners.get(name, m)) == []


def test_no_package_imports_anothers_private_names():
    imported = ((module, target) for module in MODULES for target in imports_of(module))
    assert [(m, t) for m, t in imported if t[1:] and t[0] != m[0] and is_private(t[-1])] == []


def test_no_two_classes_share_a_name():
    nodes = (node for tree in MODULES.values() for node in ast.walk(tree))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []
