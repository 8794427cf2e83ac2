"""What is computed from a trained cell, with a module or a package for each topic."""
