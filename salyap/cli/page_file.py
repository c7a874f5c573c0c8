"""Write the page of `--html`, and never over anything but another page."""

import re
from pathlib import Path

from salyap.inputs import InputError

_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)


def require_page_or_nothing(path: Path, source: Path) -> None:
    """A name is no guide to a file that has another, by a link. Then its content decides."""
    suffix = path.resolve().suffix.lower()
    is_safe = suffix not in (".py", ".pyw", ".ipynb")
    if is_safe and path.is_file():
        with path.open("rb") as file:
            start = file.read(256)
        is_named_page = suffix in (".html", ".htm") and path.stat().st_nlink == 1
        is_page = is_named_page or not start or _HTML.match(start) is not None
        is_safe = is_page and not (source.exists() and path.samefile(source))
    if not is_safe:
        raise InputError(
            f"--html will not write over {path}, which is not an HTML page; "
            "name a file such as report.html"
        )


def write_page(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
