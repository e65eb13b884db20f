"""What the store holds, what is loaded, and which version gets the traffic."""
