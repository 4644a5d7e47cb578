"""A browser for agents: one set of actions, over any driver that speaks the DevTools protocol."""
