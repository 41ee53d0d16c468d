"""The five server roles and what they share."""
