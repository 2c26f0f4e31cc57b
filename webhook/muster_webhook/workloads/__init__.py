"""Admission of the objects that make pods: Jobs, CronJobs, Deployments and their like."""
