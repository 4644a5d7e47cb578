"""A team of three, and a script in which they research, write and review."""

import re

from tests.fakes.model import Call

MEMBERS = {"ada": "🔎", "bo": "✍", "cy": "🧐"}


def team_config(home, *chats, extra=""):
    for member, emoji in MEMBERS.items():
        home.agent(member).mkdir(parents=True, exist_ok=True)
        identity = f"- Name: {member.title()}\n- Emoji: {emoji}"
        (home.agent(member) / "IDENTITY.md").write_text(identity)
    return f"""
        [agents.ada]
        [agents.bo]
        accepts_from = ["ada"]
        [agents.cy]
        [groups.studio]
        members = ["ada", "bo", "cy"]
        chats = {list(chats)}
        {extra}
    """


def who(request):
    return re.search(r"- Name: (\w+)", request.system)[1].lower()


def has_called(request):
    """Whether the request ends with a tool's result."""
    return not request.latest_blocks


def handoff(to, message):
    return Call("handoff_to_agent", {"agent_id": to, "message": message})


def pipeline(request):
    """Each passes on what it can see, so the last answer shows that all of it arrived."""
    if has_called(request):
        return "NO_REPLY"
    seen = "+".join(sorted(set(re.findall(r"otters|FACTS|DRAFT", request.text))))
    return {
        "ada": [f"FACTS about {seen}", handoff("bo", "write it")],
        "bo": [f"DRAFT from {seen}", handoff("Cy", "check it")],
        "cy": f"FINAL from {seen}",
    }[who(request)]


STEPS = ["FACTS about otters", "DRAFT from FACTS+otters", "FINAL from DRAFT+FACTS+otters"]
