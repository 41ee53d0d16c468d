"""The dealer, which gives each pair its correlated randomness and stores nothing."""
