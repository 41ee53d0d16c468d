"""The back end with no dealer: the two parties make their correlations by oblivious transfer."""
