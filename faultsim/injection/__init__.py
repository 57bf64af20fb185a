"""Measuring by injection: `inject`, `sweep` and `replay`, their results, and protection."""
