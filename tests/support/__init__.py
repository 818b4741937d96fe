"""What several test files share, and their stored data."""
