"""The `halfsight` command."""
