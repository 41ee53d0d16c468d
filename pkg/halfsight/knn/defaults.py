"""What clients and commands use where the caller does not choose."""

K = 32
MIN_K = 5
"""With fewer neighbours, an answer is close to one person's label."""
