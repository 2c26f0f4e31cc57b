# Chart values for Karpenter or the cluster autoscaler, which do not see gated pods.
queueDefaults:
  whenFull: ScaleUp
