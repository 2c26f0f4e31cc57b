# Three workers that must share a rack. Muster takes the tightest rack that has room for all.
# It needs three nodes of 8 CPUs with one value of the label example.com/rack.
apiVersion: muster.dev/v1alpha1
kind: PodGroup
metadata:
  name: allreduce
spec:
  minMember: 3
  topology:
    required: example.com/rack
---
apiVersion: batch/v1
kind: Job
metadata:
  name: allreduce
spec:
  parallelism: 3
  completions: 3
  completionMode: Indexed
  template:
    metadata:
      labels:
        muster.dev/pod-group: allreduce
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "30"]
        resources:
          requests: {cpu: "6"}
