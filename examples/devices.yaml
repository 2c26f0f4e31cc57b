# A queue of 4 DRA devices, and a gang of two pods that claim two each.
# It needs Kubernetes 1.34, and a driver that publishes the DeviceClass gpu.example.com.
# docs/sandbox.md shows how to create the class and its devices by hand.
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: inference
spec:
  max: {gpu.example.com.deviceclass.resource.k8s.io/devices: 4}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-gpus
spec:
  spec:
    devices:
      requests:
      - name: gpus
        exactly: {deviceClassName: gpu.example.com, count: 2}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels:
        muster.dev/queue: inference
      annotations:
        muster.dev/gang: "true"
    spec:
      restartPolicy: Never
      resourceClaims:
      - {name: gpus, resourceClaimTemplateName: two-gpus}
      containers:
      - name: main
        image: busybox
        command: [sleep, "30"]
        resources:
          requests: {cpu: "1"}
          claims: [{name: gpus}]
