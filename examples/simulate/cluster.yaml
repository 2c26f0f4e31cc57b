# Two teams on four nodes of 8 CPUs. Try: muster simulate -f cluster.yaml --trace trace.csv
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  guaranteed: {cpu: "16"}
  overtakeFor: 0s
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata: {name: speech}
spec:
  guaranteed: {cpu: "8"}
  max: {cpu: "24"}
---
apiVersion: v1
kind: NodeList
items:
- metadata: {name: node-1}
  status: {allocatable: {cpu: "8", memory: 32Gi}}
- metadata: {name: node-2}
  status: {allocatable: {cpu: "8", memory: 32Gi}}
- metadata: {name: node-3}
  status: {allocatable: {cpu: "8", memory: 32Gi}}
- metadata: {name: node-4}
  status: {allocatable: {cpu: "8", memory: 32Gi}}
