# Chart values for a private GKE cluster, whose control plane reaches only ports 443 and 10250.
webhook:
  port: 10250
