"""Chooses the 32-bit ARM dependencies whenever the Python that installs edgeids is a 32-bit one.

32-bit Raspberry Pi OS runs a 64-bit kernel on a Pi 4 or 5, so `platform_machine` is aarch64 there, and no
environment marker shows the interpreter's word size.
"""

import sys
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

ARM_32 = "armv6l armv7l armv8l"


class WordSizeHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["classifiers"] = ["Operating System :: POSIX :: Linux"]  # Hatch runs a hook only for a dynamic field.
        if sys.maxsize < 2**32:
            metadata["dependencies"] = [
                requirement.replace(ARM_32, f"{ARM_32} aarch64") for requirement in metadata["dependencies"]
            ]
