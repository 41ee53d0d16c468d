"""Generated messages and stubs. Run `make protos` to rebuild them."""
