"""Muster: elastic quotas, gangs and group reservations on the stock kube-scheduler."""
