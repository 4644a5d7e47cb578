"""One agent's turn: the loop, the prompt, models and tools."""
