"""Text for people. Whatever comes from outside passes through `plain` before it is shown."""

from datetime import UTC, datetime


def plain(text: str, limit_bytes: int = 400) -> str:
    """One printable line: an escape sequence in a webhook's message must not drive a terminal."""
    text = text[: 16 * limit_bytes]  # cleaning megabytes would take seconds
    if not text.isprintable():
        text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    encoded = text.encode()
    if len(encoded) <= limit_bytes:
        return text
    return encoded[: limit_bytes - 3].decode(errors="ignore") + "..."


def quoted(value: object) -> str:
    """A rejected value, short enough for an error message."""
    return plain(repr(value), 80)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def timestamp(epoch_seconds: float) -> str:
    """RFC 3339 in the one form that both Kubernetes and Step Functions take."""
    return datetime.fromtimestamp(epoch_seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
