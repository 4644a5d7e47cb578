"""Chat platforms. An adapter translates, and states what its platform can do."""
