import ast
from pathlib import Path

import salyap

PACKAGE = Path(salyap.__file__).parent

# A part may import only from its own line and those above it.
LAYERS = [
    {"inputs", "verdict", "batching", "graph"},
    {"system"},
    {"flow"},
    {"proof", "search"},
    {"hypotheses"},
    {"lyapunov"},
    {"sa"},
    {"theory"},
    {"gallery"},
    {"plots", "html", "cli"},
]
LAYER_OF = {part: number for number, parts in enumerate(LAYERS) for part in parts}


def imports(node):
    """Every module imported, but for the lazy imports that give results their notebook form."""
    if isinstance(node, ast.ImportFrom):
        yield node.module
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif getattr(node, "name", None) != "_repr_html_":
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def test_imports_point_one_way_and_use_only_public_jax():
    wrong = [
        (file.relative_to(PACKAGE), module)
        for part in LAYER_OF
        for file in (PACKAGE / part).rglob("*.py")
        for module in imports(ast.parse(file.read_text("utf-8")))
        if "._" in module
        or "equinox.internal" in module
        or (module.startswith("salyap.") and LAYER_OF[module.split(".")[1]] > LAYER_OF[part])
    ]
    assert wrong == []
