"""What is derived from an index: thresholds, people, and the hits of a search."""
