"""Build hook: a wheel carries the book's sources. An editable install uses the checkout's."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CarryBook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            for name in ("_config.yml", "_toc.yml", "book", "notebooks"):
                build_data["force_include"][name] = f"lib/_book/{name}"
