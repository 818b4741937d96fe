"""The field's protocols. Scoring needs only NumPy; metrics are percentages."""
