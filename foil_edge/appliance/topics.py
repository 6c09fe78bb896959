"""One device's MQTT topics, and their description for Home Assistant."""

import re
import zlib
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any, get_args

from foil_edge.appliance.messages import State


def slug(name: str) -> str:
    """`name` in the only letters that discovery topics allow. Distinct names stay distinct."""
    plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return plain if plain == name else f"{plain}_{zlib.crc32(ascii(name).encode()):08x}"


class Topics:
    def __init__(self, name: str, source: str | None = None) -> None:
        """`source` is given where there are several. Each is then a device of its own."""
        self._name, self._root = name, f"foil-edge/{slug(name)}"
        self.node = self._device = f"foil-edge-{slug(name)}"
        self.availability = f"{self._root}/availability"
        self.configs = f"homeassistant/+/{self.node}/+/config"  # of every source
        self._entity_prefix = ""
        if source is not None:
            self._name, self._root = f"{name} {source}", f"{self._root}/sources/{slug(source)}"
            self._device, self._entity_prefix = self._root, f"{slug(f'{source}/')}_"
        self.status = f"{self._root}/status"
        self.events = f"{self._root}/events"
        self.level = f"{self._root}/level"

    def sound(self, label: str) -> str:
        return f"{self._root}/sound/{slug(label)}"

    def _config(self, component: str, entity: str) -> str:
        return f"homeassistant/{component}/{self.node}/{self._entity_prefix}{entity}/config"

    def discovery(self, classes: Iterable[str]) -> dict[str, dict[str, Any]]:
        """By topic: sensors for the status and the level, and a binary sensor for each class."""
        device = {
            "identifiers": [self._device],
            "name": self._name,
            "model": "foil-edge",
            "sw_version": version("foil-edge"),
        }
        connected = {"topic": self.availability}
        # A deaf listener must not pass for a quiet room.
        hearing = {
            "topic": self.status,
            "value_template": (
                "{{ 'online' if value_json.state in ['listening', 'behind'] else 'offline' }}"
            ),
        }
        configs: dict[str, dict[str, Any]] = {
            self._config("sensor", "status"): {
                "name": "Status",
                "unique_id": self.status,
                "state_topic": self.status,
                "value_template": "{{ value_json.state }}",
                "device_class": "enum",
                "options": get_args(State),
                "entity_category": "diagnostic",
                "availability": [connected],
                "device": device,
            },
            self._config("sensor", "level"): {
                "name": "Sound level",
                "unique_id": self.level,
                "state_topic": self.level,
                "unit_of_measurement": "dBFS",
                "state_class": "measurement",
                "availability": [connected, hearing],
                "availability_mode": "all",
                "device": device,
            },
        }
        for label in classes:
            configs[self._config("binary_sensor", slug(label))] = {
                "name": label,
                "unique_id": self.sound(label),
                "state_topic": self.sound(label),
                "device_class": "sound",
                "availability": [connected, hearing],
                "availability_mode": "all",
                "device": device,
            }
        return configs
