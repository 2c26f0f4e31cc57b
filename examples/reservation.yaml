# Hold four places of 6 CPUs, then run a Job in them. The Job may come much later.
apiVersion: muster.dev/v1alpha1
kind: Reservation
metadata:
  name: launch
spec:
  replicas: 4
  ttl: 1h  # then the places that no pod uses are released
  template:  # one place; only the scheduling fields matter
    spec:
      containers:
      - name: main
        resources:
          requests: {cpu: "6"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: launch
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels:
        muster.dev/reservation: launch
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "30"]
        resources:
          requests: {cpu: "6"}
