"""The field's protocols. Scoring needs only NumPy; scores are percentages."""
