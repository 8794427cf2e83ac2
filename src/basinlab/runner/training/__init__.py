"""Trains planned cells on threads or on a cluster, and stores them."""
