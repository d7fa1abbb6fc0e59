"""Lets vLLM 0.35 serve without a GPU. Only the worker is replaced: it sleeps where it would compute."""

import random
import time
from typing import Any

from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

SECONDS_A_STEP = 0.025
SECONDS_A_TOKEN = 0.001
KV_CACHE_BYTES = 32 * 2**20
ORDINARY_TOKEN = 1234


class Worker(WorkerBase):
    def init_device(self) -> None:
        self.jitter = random.Random(1)
        self.unread_tokens: dict[str, int] = {}

    def execute_model(self, scheduled: Any) -> ModelRunnerOutput:
        self.unread_tokens = {id: n for id, n in self.unread_tokens.items() if id not in scheduled.finished_req_ids}
        self.unread_tokens |= {
            request.req_id: len(request.prefill_token_ids) - request.num_computed_tokens
            for request in scheduled.scheduled_new_reqs
        }
        batch = scheduled.num_scheduled_tokens
        if batch:
            time.sleep((SECONDS_A_STEP + SECONDS_A_TOKEN * sum(batch.values())) * self.jitter.uniform(0.8, 1.2))
        self.unread_tokens |= {id: max(self.unread_tokens[id] - count, 0) for id, count in batch.items()}
        # A long prompt takes several steps, and only the last yields a token.
        tokens = [[] if self.unread_tokens[id] else [ORDINARY_TOKEN] for id in batch]
        return ModelRunnerOutput(req_ids=list(batch), sampled_token_ids=tokens)

    def get_supported_tasks(self) -> tuple[str]:
        return ("generate",)

    def determine_available_memory(self) -> int:
        return KV_CACHE_BYTES

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBHNC"]

    def get_kv_cache_layer_configs(self) -> dict[str, Any]:
        block_size, dtype = self.cache_config.block_size, self.model_config.dtype
        attention = AttentionSpec(block_size=block_size, num_kv_heads=1, head_size=64, dtype=dtype)
        return {"attention": FullAttentionManager.layer_config(attention)}

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(0, 0)

    def do_nothing(self, *args: object, **keywords: object) -> None:
        pass

    load_model = initialize_from_config = reset_encoder_cache = get_kv_connector_handshake_metadata = do_nothing
