//! What release 0.1.0 mapped. It never changes, since users' dashboards have the names of all the rest.

pub struct Released {
    pub server: &'static str,
    pub prefixes: &'static [&'static str],
    /// Canonical names without the prefix, with white space between them.
    pub families: &'static str,
}

pub const RELEASED: &[Released] = &[
    Released {
        server: "vllm",
        prefixes: &["vllm:", "ray_vllm:", ""],
        families: "
            admission_rejections avg_generation_throughput_toks_per_s avg_prompt_throughput_toks_per_s
            cache_config_info corrupted_requests cpu_cache_usage_perc cpu_prefix_cache_hit_rate
            diffusion_num_canvas_positions diffusion_num_committed_tokens diffusion_num_denoising_steps
            e2e_request_latency_seconds engine_sleep_state estimated_flops_per_gpu
            estimated_read_bytes_per_gpu estimated_write_bytes_per_gpu external_prefix_cache_hits
            external_prefix_cache_queries generation_tokens gpu_cache_usage_perc gpu_prefix_cache_hit_rate
            gpu_prefix_cache_hits gpu_prefix_cache_queries hf3fs_load_duration_seconds hf3fs_num_failed_load
            hf3fs_num_failed_save hf3fs_save_duration_seconds hisparse_cache_hits hisparse_cache_misses
            hisparse_host_block_idle_before_evict_seconds hisparse_host_block_lifetime_seconds
            hisparse_host_block_reuse_gap_seconds hisparse_host_cache_usage_perc
            hisparse_host_to_device_bytes hisparse_pending_page_transfers
            http_request_duration_highr_seconds http_request_duration_seconds http_request_size_bytes
            http_requests http_response_size_bytes inter_token_latency_seconds iteration_tokens
            kv_block_idle_before_evict_seconds kv_block_lifetime_seconds kv_block_reuse_gap_seconds
            kv_cache_usage_perc kv_offload_allocation_failure kv_offload_config_info
            kv_offload_cpu_allocation_size kv_offload_cpu_cache_read_usage_perc
            kv_offload_cpu_cache_usage_perc kv_offload_cpu_cache_write_usage_perc
            kv_offload_cpu_chunk_evictions kv_offload_cpu_chunk_idle_before_evict_seconds
            kv_offload_cpu_chunk_lifetime_seconds kv_offload_cpu_chunk_time_to_first_demand_seconds
            kv_offload_load_bytes kv_offload_load_size kv_offload_load_time
            kv_offload_lookup_async_delay_seconds kv_offload_lookup_sync_delay_seconds kv_offload_size
            kv_offload_store_bytes kv_offload_store_size kv_offload_store_time kv_offload_stores_skipped
            kv_offload_tiering_active_cascade_jobs kv_offload_tiering_active_promotion_jobs
            kv_offload_tiering_backpressure_blocks_dropped kv_offload_tiering_backpressure_store_latency_ema
            kv_offload_tiering_backpressure_stores_dropped kv_offload_tiering_cascade_job_failures
            kv_offload_tiering_chunk_hits kv_offload_tiering_chunk_queries
            kv_offload_tiering_deferred_release_chunks kv_offload_tiering_deferred_release_hold_seconds
            kv_offload_tiering_lookup_async_delay_seconds kv_offload_tiering_lookup_sync_delay_seconds
            kv_offload_tiering_primary_read_usage_perc kv_offload_tiering_primary_write_usage_perc
            kv_offload_tiering_promotion_allocation_failures kv_offload_tiering_promotion_job_failures
            kv_offload_tiering_promotion_latency_seconds kv_offload_tiering_read_bytes
            kv_offload_tiering_read_time kv_offload_tiering_write_bytes kv_offload_tiering_write_time
            kv_offload_total_bytes kv_offload_total_time kvcr_duration_seconds kvcr_state
            kvcr_transfer_blocks kvcr_transfer_bytes kvcr_unserved_blocks lora_requests_info mm_cache_hits
            mm_cache_queries model_execute_time_milliseconds model_forward_time_milliseconds
            mooncake_bytes_transferred mooncake_num_descriptors mooncake_num_failed_recvs
            mooncake_num_failed_transfers mooncake_num_kv_expired_reqs mooncake_store_operation
            mooncake_store_operation_bytes mooncake_store_operation_failed_keys
            mooncake_store_operation_keys mooncake_store_operation_time_seconds mooncake_xfer_time_seconds
            nixl_bytes_transferred nixl_num_declined_expired_reads nixl_num_descriptors
            nixl_num_failed_notifications nixl_num_failed_transfers nixl_num_kv_expired_reqs
            nixl_num_notifications_after_expiry nixl_post_time_seconds nixl_xfer_time_seconds
            num_preemptions num_request_max num_requests_kv_fetch_by_stage num_requests_running
            num_requests_swapped num_requests_waiting num_requests_waiting_by_reason prefix_cache_hits
            prefix_cache_queries prompt_tokens prompt_tokens_by_source prompt_tokens_cached
            prompt_tokens_cached_by_source prompt_tokens_recomputed request_decode_time_seconds
            request_failure request_finish request_generation_tokens request_inference_time_seconds
            request_max_num_generation_tokens request_num_preemptions request_params_best_of
            request_params_max_tokens request_params_n request_prefill_kv_computed_tokens
            request_prefill_time_seconds request_prompt_tokens request_queue_time_seconds
            request_render_duration_seconds request_success request_time_per_output_token_seconds
            rl_weight_update_operation_duration_seconds rl_weight_update_operations_in_flight
            simple_kv_offload_info simple_kv_offload_load_blocks simple_kv_offload_pending_store_blocks
            simple_kv_offload_save_outcomes simple_kv_offload_used_blocks
            sleep_mode_operation_duration_seconds sleep_mode_operations_in_flight
            spec_decode_draft_acceptance_rate spec_decode_efficiency spec_decode_num_accepted_tokens
            spec_decode_num_accepted_tokens_per_pos spec_decode_num_draft_tokens spec_decode_num_drafts
            spec_decode_num_emitted_tokens spec_decode_num_verified_tokens
            spec_decode_num_verified_tokens_per_pos time_in_queue_requests time_per_output_token_seconds
            time_to_first_token_seconds tokens tool_call_parser_invocations umbp_transfer_bytes
            umbp_transfer_completed umbp_transfer_failed umbp_transfer_submitted watermark_requests
            websocket_connection_duration_seconds websocket_connections websocket_connections_active",
    },
    Released {
        server: "triton",
        prefixes: &[],
        families: "
            nv_cache_hit_duration_per_model nv_cache_hit_lookup_duration_per_model
            nv_cache_hit_summary_per_model nv_cache_insertion_duration nv_cache_lookup_duration
            nv_cache_miss_duration_per_model nv_cache_miss_insertion_duration_per_model
            nv_cache_miss_lookup_duration_per_model nv_cache_miss_summary_per_model nv_cache_num_entries
            nv_cache_num_evictions nv_cache_num_hits nv_cache_num_hits_per_model nv_cache_num_lookups
            nv_cache_num_misses nv_cache_num_misses_per_model nv_cache_util nv_cpu_memory_total_bytes
            nv_cpu_memory_used_bytes nv_cpu_utilization nv_energy_consumption nv_gpu_memory_total_bytes
            nv_gpu_memory_used_bytes nv_gpu_power_limit nv_gpu_power_usage nv_gpu_utilization
            nv_inference_compute_duration_us nv_inference_compute_infer_duration_us
            nv_inference_compute_infer_summary_us nv_inference_compute_input_duration_us
            nv_inference_compute_input_summary_us nv_inference_compute_output_duration_us
            nv_inference_compute_output_summary_us nv_inference_count nv_inference_exec_count
            nv_inference_first_response_histogram_ms nv_inference_load_ratio
            nv_inference_pending_request_count nv_inference_queue_duration_us nv_inference_queue_summary_us
            nv_inference_request_duration_us nv_inference_request_failure nv_inference_request_success
            nv_inference_request_summary_us nv_llm_input_token_len nv_llm_output_token_len
            nv_model_load_duration_secs nv_pinned_memory_pool_total_bytes nv_pinned_memory_pool_used_bytes
            nv_trt_llm_disaggregated_serving_metrics nv_trt_llm_general_metrics
            nv_trt_llm_inflight_batcher_metrics nv_trt_llm_kv_cache_block_metrics nv_trt_llm_request_metrics
            nv_trt_llm_runtime_memory_metrics nv_trt_llm_v1_metrics vllm_e2e_request_latency_seconds
            vllm_generation_tokens vllm_prompt_tokens vllm_request_generation_tokens
            vllm_request_params_best_of vllm_request_params_n vllm_request_prompt_tokens
            vllm_time_per_output_token_seconds vllm_time_to_first_token_seconds",
    },
    Released {
        server: "jetstream",
        prefixes: &["jetstream_"],
        families: "
            generate_backlog_size kv_cache_utilization_perc lora_request_info model_load_time
            num_requests_waiting prefill_backlog_size queue_duration request_input_length
            request_output_length request_success_count server_startup_latency slots_available_percentage
            slots_used_percentage time_per_output_token time_per_prefill_token time_per_request
            time_to_first_token transfer_backlog_size wait_time_per_request",
    },
    Released {
        server: "sglang",
        prefixes: &["sglang:"],
        families: "
            cached_tokens e2e_request_latency_seconds generation_tokens generation_tokens_histogram
            inter_token_latency_seconds max_running_requests max_total_num_tokens num_queue_reqs
            num_requests num_requests_running num_requests_waiting num_retracted_requests num_running_reqs
            page_size prompt_tokens prompt_tokens_histogram queue_time_seconds request_generation_tokens
            request_prompt_tokens request_time_per_output_token_seconds time_per_output_token_seconds
            time_to_first_token_seconds token_usage waiting_request_latency_seconds",
    },
];
