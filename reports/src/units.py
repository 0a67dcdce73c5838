"""Formats numbers with their units."""


def figure(value: float) -> str:
    """Shows three significant digits, or all whole digits of a large number."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def show_seconds(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(seconds * 1000)} ms"


def show_bytes(count: float) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 1 << power:
            return f"{figure(count / (1 << power))} {unit}"
    return f"{count:.0f} B"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
