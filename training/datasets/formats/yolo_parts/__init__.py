"""What the YOLO reader decides for a whole dataset."""
