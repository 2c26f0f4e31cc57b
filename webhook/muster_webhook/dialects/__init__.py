"""Other batch systems' marks on a pod, translated into Muster's own. One module for each."""
