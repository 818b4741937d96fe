"""Finding, decoding and drawing on images and video."""
