"""Evaluation, benchmarks and generated data."""
