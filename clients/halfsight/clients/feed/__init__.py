"""The client of the private feed. An admin's calls are in `halfsight.clients.feed.training`."""

from halfsight.clients.feed.client import FeedClient
from halfsight.clients.feed.learner import Scorer
from halfsight.clients.feed.values import Contact, Draft, OutsidePost, Page, Post, Refusal

__all__ = ["Contact", "Draft", "FeedClient", "OutsidePost", "Page", "Post", "Refusal", "Scorer"]
