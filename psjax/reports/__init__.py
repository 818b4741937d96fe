"""Files for people and for other tools: HTML reports, drawn detections and tracks."""
