"""Turns a cell's resolved settings and its data into the engine's objects."""
