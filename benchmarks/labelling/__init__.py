"""What `label`, `pick` and `audit` save, on datasets with published labels."""
