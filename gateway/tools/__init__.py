"""Tools that need the gateway."""

from gateway.conversation import StoredConversation
from runtime.tools.context import Context


def conversation_of(context: Context) -> StoredConversation:
    assert isinstance(context.conversation, StoredConversation)
    return context.conversation
