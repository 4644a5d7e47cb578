"""The terminal: a channel in the gateway, and its clients `roost chat` and `roost ask`."""
