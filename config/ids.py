"""Random ids, and ids that come out the same when work is repeated after a crash."""

import hashlib
import secrets


def new_id() -> str:
    return secrets.token_hex(10)


def derived_id(*parts: object) -> str:
    joined = "\0".join(map(str, parts))
    return hashlib.sha256(joined.encode(errors="replace")).hexdigest()[:20]
