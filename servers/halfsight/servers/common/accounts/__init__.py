"""Accounts, their rights, and the calls that change them."""

from halfsight.servers.common.accounts.members import by_id, by_name

__all__ = ["by_id", "by_name"]
