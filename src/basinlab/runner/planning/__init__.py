"""Specs → cells that are checked, keyed and known to fit."""
