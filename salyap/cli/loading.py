"""Turn command-line words into a function and a point."""

import ast
import runpy
import sys
from pathlib import Path
from typing import Any

from salyap.inputs import InputError


def file_and_name(target: str) -> tuple[Path, str]:
    """The parts of `file.py:name`. The name is `f` if it is left out."""
    file, _, name = target.rpartition(":")
    return (Path(file), name) if file and name.isidentifier() else (Path(target), "f")


def load(file: Path, name: str) -> Any:
    """An object that the file defines when it is imported."""
    if not file.is_file():
        raise InputError(f"there is no file {file}; name the field as path/to/file.py:f")
    # As when Python runs a script, the file can import its neighbours.
    sys.path.insert(0, str(file.resolve().parent))
    module = "field" if file.stem == "__main__" else file.stem
    try:
        names = runpy.run_path(str(file), run_name=module)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"running {file} failed: {type(error).__name__}: {error}") from error
    if name not in names:
        defined = [n for n, v in names.items() if getattr(v, "__module__", None) == module]
        raise InputError(
            f"{file} defines no {name!r}; it has {', '.join(defined) or 'no function'}"
        )
    return names[name]


def parse_point(option: str, text: str) -> Any:
    """Numbers with commas between, or any Python literal such as a nested list or a dict."""
    try:
        return [float(word) for word in text.strip().rstrip(",").split(",")]
    except ValueError:
        try:
            return ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError):
            raise InputError(f"{option} must be numbers such as 1,-2.5, not {text!r}") from None
