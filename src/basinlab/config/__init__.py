"""Overrides → a typed spec for each cell."""
