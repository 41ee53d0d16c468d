"""Tokens, features, the ranking model and the protocols that train it."""
