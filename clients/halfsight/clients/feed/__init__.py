"""The client of the private feed."""
