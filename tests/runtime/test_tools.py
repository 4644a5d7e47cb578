from typing import Literal

from runtime.tools.base import tool


def test_a_signature_and_docstring_become_a_lean_schema():
    @tool(effect="read")
    def greet(turn, title: str, mood: Literal["warm", "dry"] = "warm", times: int | None = None):
        """Greet someone.

        Be brief.

        Args:
            title: What to call
                them.
        """

    assert greet.spec.model_dump() == {
        "name": "greet",
        "description": "Greet someone. Be brief.",
        "parameters": {
            "type": "object",
            "required": ["title"],
            "properties": {
                "title": {"type": "string", "description": "What to call them."},
                "mood": {"type": "string", "enum": ["warm", "dry"], "default": "warm"},
                "times": {"type": "integer"},
            },
        },
    }
