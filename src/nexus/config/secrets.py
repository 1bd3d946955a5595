"""The App's private key, and secrets by name."""

import base64
import os
import re
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_der_private_key

from nexus.policy.redaction import GITHUB_TOKENS, MIN_SECRET_CHARACTERS

SECRET_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]{0,199}")
MODEL_KEY_NAMES = ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY")
GITHUB_TOKEN_NAMES = (
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GITHUB_PAT",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
)
WEBHOOK_SECRET = "GITHUB_WEBHOOK_SECRET"
NOTIFY_URL, NOTIFY_EMERGENCY_URL = NOTIFY_SECRETS = "NOTIFY_URL", "NOTIFY_EMERGENCY_URL"
OWN_SECRETS = (WEBHOOK_SECRET, *NOTIFY_SECRETS)  # never lent to an agent
ALWAYS_SECRET = frozenset({*MODEL_KEY_NAMES, *GITHUB_TOKEN_NAMES, *OWN_SECRETS})  # whatever the config says

_GET_A_KEY = "use the .pem file from “Generate a private key” on the App's settings page"


def parse_key(raw: bytes) -> RSAPrivateKey:
    """Raises ValueError with the cause, and never with any of the key."""
    # Pasting changes line ends, indentation and quoting, but not the base64 or the dashes.
    compact = re.sub(rb"\\[rn]|[^A-Za-z0-9+/=-]", b"", raw)
    if re.search(rb"BEGINENCRYPTED|Proc-Type4ENCRYPTED", compact):
        raise ValueError(f"is protected by a passphrase; {_GET_A_KEY}")
    found = re.search(rb"BEGIN(?:RSA)?PRIVATEKEY-*([^-]*)", compact)
    if not found:
        raise ValueError(f"holds no `BEGIN RSA PRIVATE KEY` line; {_GET_A_KEY}")
    try:
        key = load_der_private_key(base64.b64decode(found[1]), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("holds a key that is cut short or damaged; copy it again, whole") from None
    if not isinstance(key, RSAPrivateKey):
        raise ValueError(f"holds a key that is not RSA; {_GET_A_KEY}")
    return key


def read_secret(name: str, folder: Path, spaces: bool = False) -> str | None:
    """From the environment, else from a file called `name` in `folder`. Raises ValueError if unusable."""
    try:
        value = os.environ.get(name) or (folder / name).read_text("utf-8-sig", errors="replace")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ValueError(f"{folder / name} cannot be read: {error.strerror}") from None
    value = value.strip().removeprefix("export ").removeprefix(f"{name}=")
    value = re.sub(r"""^(["'])(.*)\1$""", r"\2", value)
    if not re.fullmatch("[ -~]*" if spaces else "[!-~]*", value):
        raise ValueError(f"{name} should be the secret alone, on one line of plain UTF-8 text")
    return value or None


def webhook_secret(folder: Path) -> str:
    """Raises ValueError with what is wrong."""
    value = read_secret(WEBHOOK_SECRET, folder, spaces=True)
    if value is None:
        raise ValueError(
            f"it needs the webhook's secret; save that as secrets/{WEBHOOK_SECRET} beside this file"
        )
    if len(value) < MIN_SECRET_CHARACTERS:
        raise ValueError(f"{WEBHOOK_SECRET} is too easy to guess; make one with `openssl rand -hex 32`")
    return value


def notify_urls(name: str, folder: Path) -> list[str]:
    """One secret may hold several. Raises ValueError if it is unusable."""
    value = (read_secret(name, folder, spaces=True) or "").strip(" ,;")
    return re.split(r"[ ,;]+(?=[A-Za-z0-9]+://)", value) if value else []


def agent_secret(name: str, folder: Path) -> str | None:
    """One that a worker may be given. Raises ValueError for any other, whatever name it goes by."""
    value = read_secret(name, folder, spaces=True)
    if value is None:
        return None
    if len(value) < MIN_SECRET_CHARACTERS:
        raise ValueError(
            f"{name} has under {MIN_SECRET_CHARACTERS} characters, too few to keep out of what is written"
        )
    if GITHUB_TOKENS.hits(value):
        raise ValueError(f"{name} holds a GitHub token, which no worker may have")
    for kept in (*MODEL_KEY_NAMES, *OWN_SECRETS):
        with suppress(ValueError):
            if read_secret(kept, folder, spaces=True) == value:
                break
            if kept in NOTIFY_SECRETS and value in notify_urls(kept, folder):
                break
    else:
        return value
    why = "is nexus's own" if kept in OWN_SECRETS else "stays in the gateway"
    raise ValueError(f"{name} holds the same as {kept}, which {why}")
