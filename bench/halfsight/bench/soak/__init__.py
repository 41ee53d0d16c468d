"""Random work on real servers that fail, with every answer checked against a plaintext model."""
