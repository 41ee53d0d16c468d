"""Readers for the files that users bring. Each raises `InvalidInputError` and nothing else."""

from halfsight.clients.files.community import (
    Community,
    Follow,
    HeldOut,
    Post,
    Repost,
    read_community,
    write_community,
)
from halfsight.clients.files.likes import read_labels, read_likes
from halfsight.clients.files.lists import read_list, read_profile
from halfsight.clients.files.timeline import SeenPost, read_timeline

__all__ = [
    "Community",
    "Follow",
    "HeldOut",
    "Post",
    "Repost",
    "SeenPost",
    "read_community",
    "read_labels",
    "read_likes",
    "read_list",
    "read_profile",
    "read_timeline",
    "write_community",
]
