"""The PodGroup objects of other batch systems, mirrored into PodGroups of our own."""
