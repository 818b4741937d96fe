"""Speed, memory and survival, measured. docs/performance.md has the commands and the results."""
