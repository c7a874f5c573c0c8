"""The user's f, captured and flattened, and its root."""

from salyap.system.system import System, require_system

__all__ = ["System", "require_system"]
