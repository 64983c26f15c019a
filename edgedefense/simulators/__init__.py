"""The places where firmware runs: Arm's FVP, QEMU and the host."""
