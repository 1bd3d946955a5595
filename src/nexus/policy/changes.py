"""Which settings differ between two configs."""

from collections.abc import Mapping


def changed_keys(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    """As dotted paths, in the order of the new one."""
    changed = []
    for key in {**new, **old}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, Mapping) and isinstance(after, Mapping):
            changed += [f"{key}.{inner}" for inner in changed_keys(before, after)]
        elif before != after:
            changed.append(key)
    return changed
