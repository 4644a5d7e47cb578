import re
from pathlib import Path

import pytest

from config import settings

PAGE = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
HEADINGS = {
    settings.GatewaySettings: "[gateway]",
    settings.StoreSettings: "[store]",
    settings.ModelSettings: "[model]",
    settings.Price: "[model]",
    settings.SessionSettings: "[sessions]",
    settings.ChannelSettings: "[channels.NAME]",
    settings.PermissionSettings: "[permissions]",
    settings.ToolSettings: "[tools]",
    settings.SearchSettings: "[tools]",
    settings.BrowserSettings: "[tools]",
    settings.MemorySettings: "[memory]",
    settings.SkillSettings: "[skills.NAME]",
    settings.HeartbeatSettings: "[heartbeat]",
    settings.BudgetSettings: "[budget]",
    settings.HookSettings: "[hooks]",
    settings.NamedHook: "[hooks]",
    settings.VoiceSettings: "[voice]",
    settings.TranscriptionSettings: "[voice]",
    settings.MediaSettings: "[media]",
    settings.LogSettings: "[logs]",
    settings.OtelSettings: "[otel]",
    settings.AgentSettings: "[agents.ID]",
    settings.DelegationSettings: "[agents.ID]",
    settings.GroupSettings: "[groups.NAME]",
    settings.RoleSettings: "[roles.NAME]",
    settings.Route: "[[routes]]",
}


def test_every_table_has_a_section():
    assert set(re.findall(r"^### `\[+(\w+)", PAGE, re.M)) == set(settings.Settings.model_fields)
    for table in vars(settings).values():
        if isinstance(table, type) and issubclass(table, settings.Table):
            assert any(issubclass(known, table) for known in (*HEADINGS, settings.Settings))


@pytest.mark.parametrize(("table", "heading"), HEADINGS.items())
def test_every_key_is_in_its_section_with_its_default(table, heading):
    section = PAGE.split(f"### `{heading}`")[1].split("\n##")[0]
    for key, field in table.model_fields.items():
        assert f"`{key}`" in section
        if written := re.search(rf'^\| `{key}` \| `"?(.*?)"?` \|', section, re.M):
            required = {name: "x" for name, f in table.model_fields.items() if f.is_required()}
            required |= {"text": "x"} if table is settings.NamedHook else {}
            assert getattr(table(**required, **{key: written[1]}), key) == field.default


def test_the_errors_shown_are_real(refusal):
    errors = refusal('[gateway]\nprot = 1\ntimezone = "Berlin"')
    assert all(f"~/.roost/{line}\n" in PAGE for line in errors.splitlines())
