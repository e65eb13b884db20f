"""How the default model's mask head is made."""
