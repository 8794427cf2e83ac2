"""Composes overrides and config files into validated, typed settings for each cell."""
