"""The simulated part: one kubelet for all nodes, and a proxy for Muster's Services."""
