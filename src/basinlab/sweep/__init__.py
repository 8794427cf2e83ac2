"""Overrides → specs → plan → results. The only user of Hydra."""
