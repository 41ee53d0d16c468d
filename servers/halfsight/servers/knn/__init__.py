"""What Alice and Bob share: both store, check and hold data sets in the same way."""
