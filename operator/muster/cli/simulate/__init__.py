"""`muster simulate`: the engine on a virtual clock, with no cluster."""
