"""`--capture-dir`: a sample of the served images, saved with their detections for labelling."""
