"""The web app, its JSON routes, and the OpenAI-compatible API."""
