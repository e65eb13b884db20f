"""HTTP: one file of routes for each protocol, and the bodies, schemas and middleware that they share."""
