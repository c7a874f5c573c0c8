"""The user's f, captured and flattened, and its root."""

from salyap.system.system import System

__all__ = ["System"]
