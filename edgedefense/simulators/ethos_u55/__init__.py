"""A NumPy model of the Ethos-U55 that executes real command streams. It models no timing."""
