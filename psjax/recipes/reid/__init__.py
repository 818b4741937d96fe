"""Training re-identification: the second paper."""
