# values.schema.json describes every value, and docs/reference/chart.md is made from both files.

image:
  repository: kube-muster
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Label pods and report usage, but gate, hold and evict nothing. For a first week on a live cluster.
observe: false

# false: only namespaces labelled muster.dev/managed=true. true: all but the excluded ones.
manageAllNamespaces: false
# Never managed, even if labelled. kube-system and the release's namespace are always added.
excludedNamespaces: []
# DaemonSet pods in these namespaces are not gated.
daemonSetNamespaces: []
# Groups that may lift Muster's gate by hand.
adminGroups:
- muster:admins

# Accounts that submit for others, and so may state muster.dev/user: Airflow's, JupyterHub's, or an
# operator's, such as system:serviceaccount:kuberay:kuberay-operator.
trustedSubmitters: []
# Custom kinds whose creator is recorded in their pod templates, such as
# {group: ray.io, resource: rayjobs}. List every kind that a trusted operator makes pods from.
customWorkloads: []

# Fills the unset fields of every Queue's spec, implicit queues included.
# On a cluster with an autoscaler, set whenFull: ScaleUp.
queueDefaults: {}

# Other systems whose labels, annotations and objects Muster reads as its own.
# Turn one off if the real thing runs in this cluster.
dialects:
  yunikorn: true
  volcano: true
  coscheduling: true
  koordinator: true
  kueue: true
  # Kubernetes' own gangs, in scheduling.k8s.io. Leave it on beside kube-scheduler's gang plugin.
  native: true
# A new pod that names one of these schedulers gets default-scheduler instead.
# The usual names of a dialect that is off are left alone, even if listed.
rewriteSchedulerNames:
- yunikorn
- volcano
- scheduler-plugins-scheduler
- koord-scheduler

logLevel: info
logFormat: text  # or json

operator:
  replicas: 2
  placeholderImage: registry.k8s.io/pause:3.10
  # Write status.nominatedNodeName on gated pods, so that kube-scheduler keeps their room.
  nominate: true
  bindTimeout: 2m
  replacementTimeout: 1m
  statusDelay: 1s
  statusWritesPerSecond: 20
  # The most writes that the API server is sent at once.
  concurrentWrites: 128
  # How often the ledger is compared with the cluster, and repaired.
  recountInterval: 10m
  # Renew the Lease at the API server's leader-election priority, apart from all other requests.
  flowSchema: true
  # No memory limit: the need grows with the number of pods in the cluster.
  resources:
    requests: {cpu: 200m, memory: 256Mi}

webhook:
  replicas: 2
  # Fail: no pod is created in a managed namespace while the webhook is down.
  # Ignore: pods then start ungated, and are charged afterwards.
  failurePolicy: Fail
  timeoutSeconds: 10
  # How long a replica goes on serving after it is told to stop.
  drainSeconds: 5
  # The pods' ports. docs/reference/platforms.md says where these three must change.
  port: 8443
  probePort: 8080
  hostNetwork: false
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# Let cert-manager issue the webhook's certificate. Otherwise the webhook issues its own.
certManager:
  enabled: false
  # An issuer that fills in ca.crt. If empty, the chart makes a private CA.
  issuerRef: {}

# For a Deployment with more than one replica: a node drain takes one pod at a time.
podDisruptionBudget: true

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  interval: 30s
  # Added to all three, for whatever selects them.
  labels: {}

# These apply to the pods of both Deployments.
nodeSelector: {}
tolerations: []
affinity: {}  # without a podAntiAffinity here, replicas prefer different nodes
priorityClassName: ""
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
# The platform assigns user ids, as OpenShift does: name none, here or in placeholders and fences.
assignedUserIds: false
