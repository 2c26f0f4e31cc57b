# A team's queue that no one person can fill. Each user runs at most 4 CPUs, so two of these
# four pods wait, and a colleague's work would go past them.
# Apply it in a namespace labelled muster.dev/managed=true. Then see `muster apps` and `muster usage`.
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: robotics
spec:
  max: {cpu: "16"}
  perUser: {max: {cpu: "4"}, maxRunningApplications: 4}
  users:                         # exceptions to perUser
  - {name: ada@example.com, max: {cpu: "12"}}
  ordering: FairUser             # the user with the lowest share is next
  fairShare: {halfLife: 168h}    # and last week's use counts half
  budget: {period: Week, hours: {cpu: "2000"}, whenSpent: Wait}
  maxDuration: 24h               # longer work is evicted
  shortJobs: {upTo: 5m, mayDelay: 5m}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels:
        muster.dev/queue: robotics
      annotations:
        muster.dev/duration: 2m  # within shortJobs.upTo
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "8"]
        resources:
          requests: {cpu: "2"}
