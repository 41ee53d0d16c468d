"""What the SP and the WS both do under the `blind` protocol."""
