"""Finds the bus voltages among a table's column names."""

import re
from collections import defaultdict

from pmutwin_recordings.mapping import AngleUnit, Channel

# Simulators export machines' voltages and angles too, so their bus columns are matched exactly.
_SIMULATORS: tuple[tuple[str, str, AngleUnit], ...] = (
    (r"v bus (\d+)", r"a bus (\d+)", "rad"),  # ANDES
    (r"volt (\d+) ?\[.*\]", r"angl (\d+) \[.*\]", "deg"),  # PSS/E, whose rotor angles end in the unit's id
)
_ROLES = {
    "real": {"real", "re"},
    "imaginary": {"imag", "imaginary", "im"},
    "angle": {"ang", "angle", "angl", "theta", "deg", "degree", "degrees", "rad", "radians", "vang", "vpha", "vangle"},
    "magnitude": {"mag", "magnitude", "vm", "vmag", "vphm", "pu", "kv", "vrms", "rms", "vpu"},
}
_VOLTAGE = {"v", "u", "volt", "volts", "voltage"}
_OTHER = {"current", "i", "ia", "ib", "ic", "arms", "amps", "ipha", "iphm", "power", "p", "q", "mw", "mvar", "freq"}
_OTHER |= {"frequency", "rotor", "gen", "speed", "omega", "field", "sag", "swell", "time", "timestamp", "ussq", "ussd"}
_FILLER = _VOLTAGE | set().union(*_ROLES.values()) | {"in"}


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower().replace("p.u.", " pu ").replace("°", " deg ")
    return re.findall(r"[^\W\d_]+|\d+", spaced)


def bus_number(name: str) -> int | None:
    match = re.search(r"bus\D{0,6}?(\d{1,9})", name, re.IGNORECASE)
    return int(match[1]) if match else None


def _from_simulator(columns: list[str]) -> list[Channel]:
    for magnitude, angle, unit in _SIMULATORS:
        magnitudes, angles = (
            {int(match[1]): name for name in columns if (match := re.fullmatch(pattern, name, re.IGNORECASE))}
            for pattern in (magnitude, angle)
        )
        if magnitudes:
            return [
                Channel(name=f"Bus {bus}", bus=bus, magnitude=name, angle=angles.get(bus), angle_unit=unit)
                for bus, name in magnitudes.items()
            ]
    return []


def _role(words: list[str]) -> str | None:
    """`va` is an angle in `va_16`, and phase A in `VA Mag`."""
    named = next((role for role, hints in _ROLES.items() if hints & set(words)), None)
    return named or ("angle" if "va" in words else "magnitude" if _VOLTAGE & set(words) else None)


def find_channels(columns: list[str]) -> list[Channel]:
    if found := _from_simulator(columns):
        return found
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for name in columns:
        words = _words(name)
        role = _role(words)
        if role and not (_OTHER & set(words) or re.search(r"[\[(]k?A[\])]", name)):
            explicit = {"mag", "magnitude", "ang", "angle", "real", "imag", "kv"} & set(words)
            key = " ".join(word for word in words if word not in _FILLER and (word != "va" or explicit))
            groups[key].setdefault(role, name)
    channels = []
    for key, roles in groups.items():
        rectangular = {"real", "imaginary"} <= set(roles)
        if "magnitude" in roles or rectangular:
            used = {
                role: roles[role]
                for role in (("magnitude", "angle") if "magnitude" in roles else ("real", "imaginary"))
                if role in roles
            }
            hints, bus = set(_words(used.get("angle", ""))), int(key) if key.isdigit() else bus_number(key)
            unit: AngleUnit | None = (
                "rad" if hints & {"rad", "radians"} else "deg" if hints & {"deg", "degree", "degrees"} else None
            )
            channels.append(Channel(name=next(iter(used.values())), bus=bus, angle_unit=unit, **used))  # type: ignore[arg-type]
    return channels


def one_per_bus(channels: list[Channel]) -> list[Channel]:
    """Of a bus's several phasors, its positive sequence, or else its first: a three-phase fault is balanced."""
    best: dict[object, Channel] = {}
    for k, channel in enumerate(channels):
        key = (k,) if channel.bus is None else channel.bus
        if key not in best or re.search(r"\bv ?1\b|pos|\+", channel.name, re.IGNORECASE):
            best[key] = channel
    return list(best.values())
