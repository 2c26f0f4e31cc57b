# 16 H100s in one rack and 32 A100s in two. Try: muster simulate -f fleet.yaml --trace fleet.csv
apiVersion: muster.dev/v1alpha1
kind: Flavor
metadata: {name: h100}
spec:
  nodeSelector: {nvidia.com/gpu.product: H100}
---
apiVersion: muster.dev/v1alpha1
kind: Flavor
metadata: {name: a100}
spec:
  nodeSelector: {nvidia.com/gpu.product: A100}
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata: {name: research}
spec:
  flavors:
  - {name: h100, guaranteed: {nvidia.com/gpu: 16}}
  - {name: a100, max: {nvidia.com/gpu: 24}}
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata: {name: serving}
spec:
  flavors:
  - {name: a100, guaranteed: {nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: NodeList
items:
- metadata: {name: node-1, labels: {nvidia.com/gpu.product: H100, example.com/rack: r1}}
  status: {allocatable: {cpu: "64", nvidia.com/gpu: 8}}
- metadata: {name: node-2, labels: {nvidia.com/gpu.product: H100, example.com/rack: r1}}
  status: {allocatable: {cpu: "64", nvidia.com/gpu: 8}}
- metadata: {name: node-3, labels: {nvidia.com/gpu.product: A100, example.com/rack: r2}}
  status: {allocatable: {cpu: "64", nvidia.com/gpu: 8}}
- metadata: {name: node-4, labels: {nvidia.com/gpu.product: A100, example.com/rack: r2}}
  status: {allocatable: {cpu: "64", nvidia.com/gpu: 8}}
- metadata: {name: node-5, labels: {nvidia.com/gpu.product: A100, example.com/rack: r3}}
  status: {allocatable: {cpu: "64", nvidia.com/gpu: 8}}
- metadata: {name: node-6, labels: {nvidia.com/gpu.product: A100, example.com/rack: r3}}
  status: {allocatable: {cpu: "64", nvidia.com/gpu: 8}}
