"""Write docs/api.md from the docstrings: python docs/make_api.py"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import salyap
from salyap.lyapunov.converse import ConverseLyapunov
from salyap.lyapunov.function import LyapunovFunction
from salyap.theory.predict import Prediction
from salyap.theory.robbins_siegmund import Supermartingale
from salyap.verdict import Witness

PAGE = Path(__file__).with_name("api.md")

RESULTS = [Witness, LyapunovFunction, ConverseLyapunov, Prediction, Supermartingale]
MEMBERS = {
    salyap.System: ["root", "dim", "__call__"],
    salyap.Verdict: ["holds", "fails"],
    salyap.Report: ["to_json"],
    LyapunovFunction: ["__call__", "grad", "hessian", "vdot"],
    ConverseLyapunov: ["constants"],
    salyap.Runs: ["mse", "surviving_mse", "averaged_mse"],
    Prediction: ["escape_probability"],
}


def signature(thing: Any) -> str:
    if thing in RESULTS or thing in (
        salyap.Status,
        salyap.InputError,
        salyap.Verdict,
        salyap.Report,
        salyap.Runs,
    ):
        return ""
    function = thing.__init__ if inspect.isclass(thing) else thing
    if not inspect.isfunction(function):
        return ""
    parameters = [
        p.replace(annotation=p.empty)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return re.sub(r"<class '(.*?)'>", r"\1", str(inspect.Signature(parameters)))


def prose(thing: Any) -> str:
    """The docstring, with its indented sections as lists and its example as code."""
    parts = re.split(
        r"^(Args|Attributes|Returns|Example):\n", inspect.getdoc(thing) or "", flags=re.M
    )
    text = [parts[0].strip()]
    for heading, section in zip(parts[1::2], parts[2::2], strict=True):
        body, *after = re.split(r"\n\n(?=\S)", section, maxsplit=1)
        body = re.sub(r"^    ", "", body, flags=re.M).strip()
        if heading == "Example":
            body = f"```pycon\n{body}\n```"
        elif heading != "Returns":
            body = re.sub(r"^([\w, ]+):", r"- `\1`:", body, flags=re.M)
        text += [f"Returns: {body}" if heading == "Returns" else body, *map(str.strip, after)]
    return "\n\n".join(text).replace("θ*", r"θ\*")


def entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    if call := signature(thing):
        yield f"`{name}{call}`"
    yield prose(thing)
    for member in MEMBERS.get(thing, []):
        value = getattr(thing, member)
        yield f"**`.{member}{signature(value)}`** {prose(value)}"


def page() -> str:
    parts = ["# API", "Made from the docstrings by `python docs/make_api.py`."]
    for module in (salyap, salyap.gallery, salyap.plots):
        parts.append(f"## {module.__name__}")
        for name in module.__all__:
            if not inspect.ismodule(thing := getattr(module, name)):
                parts += entry(name, thing)
    parts += ["## Results", *(part for kind in RESULTS for part in entry(kind.__name__, kind))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
