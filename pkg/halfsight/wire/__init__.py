"""What travels between processes: messages, channels and error codes."""
