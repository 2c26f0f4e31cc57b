"""Muster's admission webhook: it gates new pods and guards the gate."""
