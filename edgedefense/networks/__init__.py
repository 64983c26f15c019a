"""Super-resolution networks, classifiers and their weights."""
