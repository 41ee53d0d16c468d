"""Setting up a deployment, checking it and running it on one machine."""
