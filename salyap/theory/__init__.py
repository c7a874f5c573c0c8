"""The theorems as rules over verdicts, and what they predict."""
