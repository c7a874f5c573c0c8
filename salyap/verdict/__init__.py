"""What salyap answers with."""

from salyap.verdict.report import Report
from salyap.verdict.verdict import Status, Verdict, Witness

__all__ = ["Report", "Status", "Verdict", "Witness"]
