"""ClusterQueues, Cohorts, LocalQueues and ResourceFlavors."""
