"""The command line: `salyap demo` and `salyap verify`."""

from salyap.cli.main import main

__all__ = ["main"]
