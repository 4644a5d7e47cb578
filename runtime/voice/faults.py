"""What a voice service's refusal means."""

import re
from collections.abc import Mapping

from runtime.models.faults import Complaint
from runtime.voice import DAMAGED, VoiceError, VoiceUnavailable


def refusal(status: int, body: object, headers: Mapping[str, str] | None) -> VoiceError:
    """The service's own words are left out, since they can quote the key or what was said."""
    complaint = Complaint(body, status, headers)
    if re.search(r"voice_not_found|paid_plan_required", complaint.text):
        fix = "Set `voice` under [voice] to the id of one that it may use"
        return VoiceUnavailable("the account cannot use this voice", fix)
    if "model_not_found" in complaint.text:
        fix = "Set another `model` or `provider` under [voice]"
        return VoiceError("the voice service does not offer this model", fix)
    if status == 402 or re.search(r"quota_exceeded|insufficient.(quota|credit)", complaint.text):
        return VoiceError("the voice service's quota is used up", "Check the account's plan")
    if status in (401, 403):
        return VoiceError("the voice service refused the key", "Check `api_key` under [voice]")
    if status in (408, 409, 429) or status >= 500:
        reason = "is rate limited" if status == 429 else "is down"
        return VoiceError(f"the voice service {reason}", retry_after=complaint.retry_after or 0)
    if status == 413:
        return VoiceError("it is too large for the voice service")
    if re.search(r"invalid.(content|audio|file)|corrupt|not be decoded", complaint.text):
        return VoiceError(DAMAGED)
    fix = "Check `voice`, `model` and `base_url` under [voice]"
    return VoiceError(f"the voice service refused the request with {status}", fix)


def unreachable() -> VoiceError:
    fix = "Check the network, and `base_url` under [voice]"
    return VoiceError("the voice service cannot be reached", fix, retry_after=0)
