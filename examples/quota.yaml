# Four pods of 2 CPUs in a queue of 4: two run, and two wait at no cost.
# Apply it in a namespace labelled muster.dev/managed=true.
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: vision
spec:
  max: {cpu: "4"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: resize-images
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels:
        muster.dev/queue: vision
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "8"]
        resources:
          requests: {cpu: "2"}
