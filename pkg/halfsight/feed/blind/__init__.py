"""The `blind` protocol: the SP and WS train the recommender on secret shares."""
