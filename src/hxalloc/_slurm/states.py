"""Node states, as scontrol and sinfo's StateComplete print them: `idle+cloud+powered_down`."""

_ASLEEP = "powered_down"
_NO_HINDRANCE = {"cloud", "dynamic", "dynamic_norm", "dynamic_future", _ASLEEP}
_OUT_OF_SERVICE = {"drain", "down", "fail", "inval", "invalid_reg", "maintenance", "not_responding"}


def is_free(state: str) -> bool:
    base, *flags = state.lower().split("+")
    return base == "idle" and _NO_HINDRANCE.issuperset(flags)


def is_asleep(state: str) -> bool:
    return _ASLEEP in state.lower().split("+")


def is_out_of_service(state: str) -> bool:
    return not _OUT_OF_SERVICE.isdisjoint(state.lower().split("+"))
