"""A seeded workload, faults, and a checker that shares no code with the engine."""
