"""Turns configs into cells that are checked, have their keys, and are known to fit in memory."""
