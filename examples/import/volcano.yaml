# A department with two teams. Try: muster import -f volcano.yaml
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: training}
spec:
  parent: models
  weight: 3
  deserved: {cpu: 4, memory: 16Gi}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: tuning}
spec:
  parent: models
  dequeueStrategy: fifo
  capability: {cpu: 6}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: models}
spec:
  parent: root
  reclaimable: true
  capability: {cpu: 8, memory: 64Gi}
