"""What the roles share: config, storage, accounts and sessions."""
