"""The word server: the other half of the recommender."""
