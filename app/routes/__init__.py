"""HTTP routes: thin adapters over `app.detection` and `app.switcher`."""
