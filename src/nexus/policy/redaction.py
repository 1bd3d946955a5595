"""Take secrets out of text."""

import re

_SHAPES = re.compile(
    r"\bsk-[\w-]{20,}|\bgh[pousr]_[\w.-]{30,}|\bgithub_pat_\w{20,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|\bxox[abprs]-[\w-]{10,}|\bhf_[A-Za-z0-9]{30,}|(?<=Bearer )[\w.~+/=-]{20,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z)",
    re.A,
)


def without_secrets(text: str) -> str:
    """Without the well-known shapes of tokens and keys."""
    return _SHAPES.sub("[redacted]", text)
