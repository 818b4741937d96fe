"""psjax's own recipes, which learn from unlabelled footage."""
