# Chart values for EKS with another CNI than Amazon's, where the control plane reaches no pod.
webhook:
  hostNetwork: true
  # Any two that are free on the nodes. The defaults, 8443 and 8080, often are not.
  port: 9643
  probePort: 9644
