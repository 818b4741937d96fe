"""What an index stores: its files, detections and sightings."""
