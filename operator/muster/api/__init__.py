"""Public names, quantities and typed views of Kubernetes objects."""
