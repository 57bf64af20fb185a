"""How neurons and users' names are written for people to read."""

from collections.abc import Sequence


def printable(name: object) -> str:
    """``name`` on one line, with nothing that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in str(name))


def layer_name(layer: int) -> str:
    return f"layer {layer}" if layer else "inputs"


def neuron_name(layer: int, neuron: int, input_names: Sequence[str] | None = None) -> str:
    """An input goes under its column's name, if it has one."""
    if layer:
        return f"layer {layer}, neuron {neuron}"
    return input_names[neuron] if input_names else f"input {neuron}"
