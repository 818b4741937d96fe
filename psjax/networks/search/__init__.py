"""The one-step person search network and its parts."""
