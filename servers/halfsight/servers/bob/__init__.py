"""Bob: the holder of the other share of every profile. Only Alice calls him."""
