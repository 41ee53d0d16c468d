"""The Python clients and file readers."""
