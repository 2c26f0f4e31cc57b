"""A real Kubernetes control plane on loopback, with Muster installed and a simulated kubelet."""
