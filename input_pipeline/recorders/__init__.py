"""How recorders name their files: which camera a file belongs to, and when it starts."""
