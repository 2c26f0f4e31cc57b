"""How a plan becomes writes."""
