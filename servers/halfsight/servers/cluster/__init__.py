"""Spreading one party's work over a Ray cluster of its own."""
