"""Attack-resistant image classification on the Arm Ethos-U55."""
