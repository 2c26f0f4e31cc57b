"""`muster ui`: a read-only page that follows the cluster."""
