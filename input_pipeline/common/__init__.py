"""What every layer uses: errors, text, arrays, boxes, threads, the cache and safe writing."""
