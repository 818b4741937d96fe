"""Each method as stages: a network, a pure loss, its batches, and what happens between epochs."""
