"""Trains populations of small networks. Arrays in, arrays out."""
