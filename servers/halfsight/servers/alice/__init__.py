"""Alice: the front door for kNN, and the holder of one share of every profile."""
