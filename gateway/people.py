"""Who may talk to Roost, and where: the config's lists first, then what pairing has added."""

from dataclasses import dataclass

from channels.messages import Address, Chat, ChatMoved, Sender
from channels.terminal.wire import LASTING_CHAT
from config.frozen import Frozen
from config.rights import Rights
from config.settings import TERMINAL, Settings
from gateway.items import account_of
from gateway.store import Change, Delete, Put, Store

OWNER_CHAT = "owner-chat"  # the record of where an owner last spoke in private
_MEMBER = "member:"


class Member(Frozen):
    """A paired person, or an admitted group."""

    name: str
    rights: Rights | None = None  # None for a group


@dataclass(frozen=True)
class Standing:
    rights: Rights | None  # the person's own; None for a stranger
    admitted: bool  # whether they may speak in this chat
    chat_id: str  # the id that the chat was first known by

    @property
    def granted(self) -> Rights | None:
        return (self.rights or Rights.GUEST) if self.admitted else None


class Roster:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._channels = settings.channels
        self._store = store

    async def standing(self, chat: Chat, sender: Sender) -> Standing:
        channel, chat_id = chat.address.channel, chat.address.chat
        if channel == TERMINAL:  # only the holder of the gateway's token gets this far
            return Standing(Rights.OWNER, True, chat_id)
        if not (lists := self._channels.get(channel)):
            return Standing(None, False, chat_id)
        rights = self.listed(chat, sender)
        if rights and chat.kind == "dm":
            return Standing(rights, True, chat_id)

        person, moved = _MEMBER + account_of(chat, sender), f"moved:{channel}:{chat_id}"
        found = await self._store.read(person, moved)
        if not rights and person in found:
            rights = Member.model_validate_json(found[person].value).rights
        if chat.kind == "dm":
            return Standing(rights, rights is not None, chat_id)
        first_id = found[moved].value if moved in found else chat_id
        ids = {chat_id, first_id}
        admitted = ids & set(lists.chats) or await self._store.read(
            *(f"{_MEMBER}{channel}:{each}" for each in ids)
        )
        return Standing(rights, bool(admitted), first_id)

    def listed(self, chat: Chat, sender: Sender) -> Rights | None:
        """The rights that the config gives this person by name."""
        lists = self._channels[chat.address.channel]
        if sender.id in lists.owners:
            return Rights.OWNER
        if sender.id in lists.trusted:
            return Rights.TRUSTED
        return Rights.GUEST if sender.id in lists.allow_from else None

    async def members(self) -> dict[str, Member]:
        """By `channel:id`."""
        return {
            key.removeprefix(_MEMBER): Member.model_validate_json(record.value)
            for key, record in (await self._store.scan(_MEMBER)).items()
        }

    async def owners(self) -> set[str]:
        """Every owner's account, as `channel:id`."""
        paired = {who for who, m in (await self.members()).items() if m.rights is Rights.OWNER}
        listed = {f"{name}:{who}" for name, c in self._channels.items() for who in c.owners}
        return {f"{TERMINAL}:local", *paired, *listed}

    async def owner_chat(self) -> Chat | None:
        """Where an owner last spoke in private, if they still are one."""
        record = (await self._store.read(OWNER_CHAT)).get(OWNER_CHAT)
        if not record:
            return None
        last = _LastSeen.model_validate_json(record.value)
        still_owner = (await self.standing(last.chat, last.sender)).rights is Rights.OWNER
        return last.chat if still_owner else None

    async def way_to_an_owner(self, channel: str) -> Chat:
        """A private chat. With no owner on this channel, the terminal's, which keeps its posts."""
        if chat := await self.owner_chat():
            return chat
        owners = sorted(who for who in await self.owners() if who.startswith(f"{channel}:"))
        channel, _, chat_id = (owners or [f"{TERMINAL}:{LASTING_CHAT}"])[0].partition(":")
        return Chat(address=Address(channel=channel, chat=chat_id), kind="dm")


class _LastSeen(Frozen):
    chat: Chat
    sender: Sender


def note_owner_chat(chat: Chat, sender: Sender) -> Change:
    return Put(OWNER_CHAT, _LastSeen(chat=chat, sender=sender).model_dump_json())


def add_member(account: str, member: Member) -> Change:
    return Put(_MEMBER + account, member.model_dump_json())


def remove_member(account: str) -> Change:
    return Delete(_MEMBER + account)


def follow_move(move: ChatMoved) -> Change:
    return Put(f"moved:{move.channel}:{move.new}", move.old)
