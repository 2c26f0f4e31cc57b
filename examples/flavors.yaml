# A queue with 16 H100s and 32 A100s, and two gangs of 16 GPUs that ask for "H100, else A100".
# One gets the H100s, and the other starts at once on A100s. Neither is split between the two.
# It needs nodes of 8 GPUs with these labels: two of H100s, and two of A100s.
apiVersion: muster.dev/v1alpha1
kind: Flavor
metadata:
  name: h100
spec:
  nodeSelector: {nvidia.com/gpu.product: H100}
---
apiVersion: muster.dev/v1alpha1
kind: Flavor
metadata:
  name: a100
spec:
  nodeSelector: {nvidia.com/gpu.product: A100}
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: research
spec:
  flavors:
  - name: h100
    max: {nvidia.com/gpu: 16}
  - name: a100
    max: {nvidia.com/gpu: 32}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels:
        muster.dev/queue: research
      annotations:
        muster.dev/gang: "true"
        muster.dev/flavors: h100,a100
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "30"]
        resources:
          limits: {nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels:
        muster.dev/queue: research
      annotations:
        muster.dev/gang: "true"
        muster.dev/flavors: h100,a100
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "30"]
        resources:
          limits: {nvidia.com/gpu: 8}
