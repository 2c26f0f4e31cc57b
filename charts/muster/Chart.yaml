apiVersion: v2
name: muster
description: Elastic quotas, gangs and group reservations on the stock kube-scheduler
type: application
version: 0.1.0
appVersion: 0.1.0
# Scheduling gates and webhook matchConditions are both stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [batch, quota, gang-scheduling, reservation]
annotations:
  artifacthub.io/license: Apache-2.0
