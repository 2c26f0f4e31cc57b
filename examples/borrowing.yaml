# Two teams share 16 CPUs. While search is idle, speech runs above its guarantee.
# `kubectl get queues.muster.dev -o wide` shows how much is borrowed.
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: research
spec:
  max: {cpu: "16"}  # for both teams together
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: speech
spec:
  parent: research
  guaranteed: {cpu: "8"}
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: search
spec:
  parent: research
  guaranteed: {cpu: "8"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: transcribe
spec:
  parallelism: 3
  completions: 3
  template:
    metadata:
      labels:
        muster.dev/queue: speech
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "30"]
        resources:
          requests: {cpu: "4"}
