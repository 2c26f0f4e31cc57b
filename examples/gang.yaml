# Four workers that are useless apart: none starts until all four have quota and a node.
apiVersion: muster.dev/v1alpha1
kind: PodGroup
metadata:
  name: train
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels:
        muster.dev/pod-group: train
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "8"]
        resources:
          requests: {cpu: "6"}
