# Chart values for OpenShift, whose restricted-v2 SCC refuses a pod that names its own user id.
assignedUserIds: true
