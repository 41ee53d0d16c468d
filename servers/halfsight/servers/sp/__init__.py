"""The service provider: the encrypted social network, and one half of the recommender."""
