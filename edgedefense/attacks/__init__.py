"""Attacks within an L-infinity bound, and the threats that say what they may see."""
