"""A vLLM plugin. On x86 CPUs vLLM insists on a kernel compiler, which a sleeping worker never calls."""

from typing import Any
from unittest.mock import patch


def register() -> None:
    from vllm.platforms.cpu import CpuPlatform

    check = CpuPlatform.check_and_update_config

    def check_as_if_installed(config: Any) -> None:
        with patch("vllm.triton_utils.HAS_TRITON", True):
            check(config)

    CpuPlatform.check_and_update_config = staticmethod(check_as_if_installed)
