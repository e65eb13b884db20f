"""How the weights that ship with the project are made. Internal, and not part of the package."""
