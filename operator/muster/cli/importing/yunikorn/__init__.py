"""The tree of queues.yaml."""
