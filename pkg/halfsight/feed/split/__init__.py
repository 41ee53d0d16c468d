"""pTwitterRec as published: the SP holds the vectors of users, and the WS those of words."""
