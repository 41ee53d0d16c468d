"""Exact Jaccard kNN on shares, and the plaintext rule that it equals."""
