"""Instructions in the Agent Skills format, which an agent reads when it needs them."""
