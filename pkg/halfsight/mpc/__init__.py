"""Two-party computation on secret shares, over an injected link."""
