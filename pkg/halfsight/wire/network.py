"""The social network's limits, which the SP enforces and the client stays within."""

MAX_FOLLOWING = 10_000  # accounts that one follows or has asked to follow
MAX_FOLLOWERS = 30_000  # followers and waiting requests; a new epoch for all fits in one request
MAX_BATCH = 1000  # posts, reposts or names in one call
MAX_MENTIONS = 50  # in one post
MAX_ATTACHMENT_BYTES = 4096
MAX_PAGE = 2000  # entries in one page of a timeline
MAX_LIVE = 16  # live timelines of one account on one SP
MAX_TIME_MS = 253_402_300_799_999  # the end of the year 9999
