# A plain Prometheus rule file. The chart wraps it in a PrometheusRule.
groups:
- name: muster
  rules:
  - alert: MusterNoLeader
    expr: absent(muster_leader == 1)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No Muster operator is admitting, so new pods stay gated.
  - alert: MusterWebhookDown
    expr: absent(muster_webhook_certificate_expiry_timestamp_seconds > 0)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No Muster webhook is serving, so new pods are refused or start ungated.
  - alert: MusterCertificateExpiring
    expr: min(muster_webhook_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The webhook's certificate has under a week left, and was not renewed.
  - alert: MusterWebhookSlow
    expr: >-
      histogram_quantile(0.99, sum by (le, path) (rate(muster_webhook_latency_seconds_bucket[5m])))
      > 0.25
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The slowest 1% of calls to {{ $labels.path }} take over 250 ms.
  - alert: MusterLiftsLagging
    expr: histogram_quantile(0.99, sum by (le) (rate(muster_lift_lag_seconds_bucket[5m]))) > 5
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Admitted pods wait over 5 s for the write that lifts their gate.
  - alert: MusterWritesFailing
    expr: >-
      sum(rate(muster_api_writes_total{code=~"401|403|429|5.."}[5m]))
      / sum(rate(muster_api_writes_total[5m])) > 0.1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The API server refuses or throttles over 10% of the operator's writes.
  - alert: MusterLedgerDrift
    expr: sum by (kind) (increase(muster_recount_drift_total[1h])) > 0
    labels: {severity: warning}
    annotations:
      summary: A recount found and repaired a difference in {{ $labels.kind }}.
  - alert: MusterQueueOverMax
    expr: max by (queue, resource) (muster_queue_used) > max by (queue, resource) (muster_queue_max)
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Queue {{ $labels.queue }} uses more {{ $labels.resource }} than its max.
  - alert: MusterPodsCannotStart
    expr: >-
      max by (queue, reason)
      (muster_waiting_pods{reason=~"QueueNotFound|QueueNotAllowed|ExceedsQuota|ExceedsCluster"}) > 0
    for: 30m
    labels: {severity: info}
    annotations:
      summary: Pods in queue {{ $labels.queue }} wait with {{ $labels.reason }}, which time will not mend.
  - alert: MusterGuaranteeNotMet
    expr: >-
      max by (queue) (muster_queue_guaranteed_wait_seconds)
      > (max by (queue) (muster_queue_preemption_deadline_seconds)
      or 0 * max by (queue) (muster_queue_guaranteed_wait_seconds) + 900)
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: Work within the guarantee of queue {{ $labels.queue }} has waited past its deadline, or 15 minutes.
  - alert: MusterBudgetLow
    expr: max by (queue, resource) (muster_queue_budget_spent_ratio) >= 0.8
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Queue {{ $labels.queue }} has spent 80% or more of its budget of {{ $labels.resource }}.
