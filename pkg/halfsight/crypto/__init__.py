"""Signatures, envelopes and post encryption."""
