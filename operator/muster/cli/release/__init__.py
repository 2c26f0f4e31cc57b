"""`muster release`: hand the cluster back to kube-scheduler."""
