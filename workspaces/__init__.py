"""An agent's home and the folders it works in."""
