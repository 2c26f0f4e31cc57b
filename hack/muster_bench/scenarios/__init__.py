"""One module for each scenario. Each returns its figures with their targets."""
