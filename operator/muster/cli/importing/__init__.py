"""`muster import`: the queues of other batch systems as Flavors and Queues."""
