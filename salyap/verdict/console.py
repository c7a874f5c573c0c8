"""Text that any console can print. On Windows, output sent to a file or a pipe has no θ."""

import re
import sys
import unicodedata

# fmt: off
_SYMBOLS = {
    "‖": "||", "−": "-", "·": "*", "×": "x", "÷": "/", "±": "+/-", "≤": "<=", "≥": ">=", "≠": "!=",
    "≈": "~", "∞": "inf", "⟨": "<", "⟩": ">", "√": "sqrt", "∇": "grad ", "∂": "d", "∫": "int ",
    "Σ": "sum ", "′": "'", "←": "<-", "→": "->", "↦": "->", "λ": "lambda", "Λ": "Lambda",
    "\N{COMBINING DOT ABOVE}": "dot",
}
# fmt: on
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (\w+)")
_SCRIPT_MARKS = {"<super>": "^", "<sub>": "_"}


def printable(text: str) -> str:
    """`text` itself if `sys.stdout` takes Unicode, and otherwise spelled out in ASCII.

    Pass the value of every `__repr__` and `__str__` through it, unless it is sure to be ASCII.
    """
    if (getattr(sys.stdout, "encoding", None) or "utf").lower().startswith("utf"):
        return text
    spelled = "".join(map(_spelled, " " + text, text))
    return spelled.encode("ascii", "backslashreplace").decode()


def _spelled(before: str, letter: str) -> str:
    if letter.isascii() or letter in _SYMBOLS:
        return _SYMBOLS.get(letter, letter)
    if greek := _GREEK.fullmatch(unicodedata.name(letter, "")):
        return greek[2].lower() if greek[1] == "SMALL" else greek[2].title()
    mark = _mark(letter) if _mark(letter) != _mark(before) else ""
    parts = unicodedata.normalize("NFKD", letter)
    return mark + "".join(_SYMBOLS.get(p, p) for p in parts if not unicodedata.combining(p))


def _mark(letter: str) -> str:
    return _SCRIPT_MARKS.get(unicodedata.decomposition(letter).partition(" ")[0], "")
