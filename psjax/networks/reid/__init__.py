"""Networks that describe crops of people."""
