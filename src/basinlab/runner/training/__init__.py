"""Planned cells → stored cells, on threads or a cluster."""
