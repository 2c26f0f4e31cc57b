"""A cluster of real kubelets and containers, in Linux namespaces of its own."""
