"""A spec and its data → the engine's objects."""
