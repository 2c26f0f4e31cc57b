# A gang without a PodGroup manifest: Muster creates the PodGroup from the annotation.
apiVersion: batch/v1
kind: Job
metadata:
  name: simulate
spec:
  parallelism: 3
  completions: 3
  template:
    metadata:
      labels:
        muster.dev/pod-group: simulate
      annotations:
        muster.dev/min-member: "3"
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "30"]
        resources:
          requests: {cpu: "2"}
