"""From a Keras graph to an ELF."""
