"""A synchronous model that takes at least 30 ms a request."""

import time
from typing import Any

import triton_python_backend_utils as triton


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        time.sleep(0.03)
        return [triton.InferenceResponse([triton.Tensor("score", it.inputs()[0].as_numpy())]) for it in requests]
