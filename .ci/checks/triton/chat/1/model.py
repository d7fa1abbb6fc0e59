"""Streams words after execute() has returned and counts tokens, as Triton's vLLM backend does."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, model: dict[str, str]) -> None:
        self.pool = ThreadPoolExecutor(8)
        self.families = [
            triton.MetricFamily(name=f"vllm:{kind}_tokens_total", description="-", kind=triton.MetricFamily.COUNTER)
            for kind in ("prompt", "generation")
        ]
        labels = {"model": model["model_name"], "version": model["model_version"]}
        self.counters = [family.Metric(labels=labels) for family in self.families]

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            inputs = {tensor.name(): tensor.as_numpy().item() for tensor in request.inputs()}
            for counter, name in zip(self.counters, ("prompt_tokens", "output_tokens")):
                counter.increment(inputs[name])
            self.pool.submit(stream, request.get_response_sender(), inputs["output_tokens"])

    def finalize(self) -> None:
        # A metric must go before its family.
        self.counters.clear()


def stream(sender: Any, words: int) -> None:
    for left in reversed(range(words)):
        time.sleep(0.02)
        response = triton.InferenceResponse([triton.Tensor("text", numpy.array([b"word"], object))])
        sender.send(response, flags=0 if left else triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
