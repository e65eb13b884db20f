"""Reading torchvision's checkpoints."""
