"""The first step of a two-step model: finding people in a frame."""
