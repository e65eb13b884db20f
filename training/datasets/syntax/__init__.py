"""JSON, XML, YAML and CSV as tools write them. What is malformed raises ValueError."""
