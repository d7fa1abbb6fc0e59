# vLLM's connectors that offload KV blocks from the GPU.
format: 1
server: vllm

sections:
  - needs: OffloadingConnector
    group: kv_transfer
    since: 0.24.0
    in: [V1, Rust 0.35.0]
    families:
      kv_offload_load_bytes_total: {type: counter, unit: By, about: Offloaded bytes that were loaded again}
      kv_offload_load_time_total: {type: counter, unit: s, about: Time spent loading offloaded blocks}
      kv_offload_load_size: {type: histogram, unit: By, about: Bytes in one load of offloaded blocks}
      kv_offload_store_bytes_total: {type: counter, unit: By, about: Bytes that were offloaded}
      kv_offload_store_time_total: {type: counter, unit: s, about: Time spent offloading blocks}
      kv_offload_store_size: {type: histogram, unit: By, about: Bytes offloaded at one time}
      kv_offload_stores_skipped_total: {type: counter, unit: "{operation}",
        needs: OffloadingConnector with store_threshold of 2 or more,
        about: Offloads left undone because the blocks were used too seldom}
      kv_offload_lookup_sync_delay_seconds: {type: histogram, unit: s, group: latency, since: 0.26.0,
        about: Time for which a search for offloaded blocks held up the scheduler}
      kv_offload_lookup_async_delay_seconds: {type: histogram, unit: s, group: latency, since: 0.26.0,
        about: Time until a deferred search for offloaded blocks had its answer}
      kv_offload_allocation_failure_total: {type: counter, unit: "{failure}", since: 0.26.0,
        about: Offloads that failed for lack of space}
      kv_offload_config_info: {type: gauge, unit: "1", since: 0.33.0, merge: max, shares: ["*"],
        about: "1 while offloading is configured"}

  - needs: OffloadingConnector
    group: kv_transfer
    since: 0.16.0
    deprecated: 0.24.0
    in: [V1, Rust 0.35.0]
    families:
      kv_offload_total_bytes_total: {type: counter, unit: By, keep: [transfer_type],
        replaced_by: [kv_offload_load_bytes_total, kv_offload_store_bytes_total],
        about: Bytes offloaded or loaded again}
      kv_offload_total_time_total: {type: counter, unit: s, keep: [transfer_type],
        replaced_by: [kv_offload_load_time_total, kv_offload_store_time_total],
        about: Time spent offloading blocks or loading them again}
      kv_offload_size: {type: histogram, unit: By, keep: [transfer_type],
        replaced_by: [kv_offload_load_size, kv_offload_store_size], about: Bytes in one offload or load}

  - needs: OffloadingConnector with a CPU or tiering spec
    group: kv_transfer
    since: 0.35.0
    families:
      kv_offload_cpu_cache_usage_perc: {type: gauge, unit: "1", merge: mean, since: 0.24.0, in: [V1, Rust 0.35.0],
        about: Fraction of the CPU cache that running transfers have locked}
      kv_offload_cpu_cache_write_usage_perc: {type: gauge, unit: "1", merge: mean, since: 0.26.0,
        in: [V1, Rust 0.35.0], about: Fraction of the CPU cache locked for writing}
      kv_offload_cpu_cache_read_usage_perc: {type: gauge, unit: "1", merge: mean, since: 0.26.0,
        in: [V1, Rust 0.35.0], about: Fraction of the CPU cache locked for reading}
      kv_offload_cpu_allocation_size: {type: histogram, unit: "{chunk}", since: 0.26.0, in: [V1, Rust 0.35.0],
        about: Chunks of the CPU cache that one offload requested}
      kv_offload_cpu_chunk_evictions_total: {type: counter, unit: "{chunk}", keep: [ever_used],
        about: Chunks evicted from the CPU cache}
      kv_offload_cpu_chunk_lifetime_seconds: {type: histogram, unit: s, group: latency,
        about: How long a chunk stayed in the CPU cache}
      kv_offload_cpu_chunk_idle_before_evict_seconds: {type: histogram, unit: s, group: latency,
        about: How long a chunk of the CPU cache went unused before it was evicted}
      kv_offload_cpu_chunk_time_to_first_demand_seconds: {type: histogram, unit: s, group: latency,
        about: Time from offloading a chunk to the first request for it}

  - needs: OffloadingConnector with a tiering spec
    group: kv_transfer
    since: 0.31.0
    in: [V1, Rust 0.35.0]
    families:
      kv_offload_tiering_lookup_sync_delay_seconds: {type: histogram, unit: s, keep: [tier], group: latency,
        since: 0.26.0, about: Time for which a search of a tier held up the scheduler}
      kv_offload_tiering_lookup_async_delay_seconds: {type: histogram, unit: s, keep: [tier], group: latency,
        since: 0.26.0, about: Time until a deferred search of a tier had its answer}
      kv_offload_tiering_promotion_latency_seconds: {type: histogram, unit: s, keep: [tier, result], group: latency,
        since: 0.33.0, about: Time from asking for a promotion to its end}
      kv_offload_tiering_deferred_release_chunks: {type: gauge, unit: "{chunk}", keep: [tier], since: 0.34.0,
        about: Chunks that a failed promotion has not yet released}
      kv_offload_tiering_deferred_release_hold_seconds: {type: histogram, unit: s, keep: [tier], group: latency,
        since: 0.34.0, about: Time until a failed promotion released its chunks}
      kv_offload_tiering_backpressure_store_latency_ema: {type: gauge, unit: s/By, keep: [tier],
        scale: 9.5367431640625e-7, merge: mean, about: Moving average of the time to write one byte to a tier}
      kv_offload_tiering_backpressure_stores_dropped_total: {type: counter, unit: "{operation}", keep: [tier],
        about: Writes to a tier abandoned because it was too slow}
      kv_offload_tiering_backpressure_blocks_dropped_total: {type: counter, unit: "{block}", keep: [tier],
        about: Blocks not written to a tier because it was too slow}

  - needs: OffloadingConnector with a tiering spec
    group: kv_transfer
    since: 0.28.0
    in: [V1, Rust 0.35.0]
    families:
      kv_offload_tiering_read_bytes_total: {type: counter, unit: By, keep: [tier],
        about: Bytes read from a secondary tier}
      kv_offload_tiering_read_time_total: {type: counter, unit: s, keep: [tier],
        about: Time spent reading from a secondary tier}
      kv_offload_tiering_write_bytes_total: {type: counter, unit: By, keep: [tier],
        about: Bytes written to a secondary tier}
      kv_offload_tiering_write_time_total: {type: counter, unit: s, keep: [tier],
        about: Time spent writing to a secondary tier}
      kv_offload_tiering_chunk_queries_total: {type: counter, unit: "{chunk}", keep: [tier],
        about: Chunks that a tier was searched for}
      kv_offload_tiering_chunk_hits_total: {type: counter, unit: "{chunk}", keep: [tier],
        about: Chunks that a search found in a tier}
      kv_offload_tiering_active_promotion_jobs: {type: gauge, unit: "{job}", keep: [tier],
        about: "Running promotions, which copy blocks to the primary tier"}
      kv_offload_tiering_active_cascade_jobs: {type: gauge, unit: "{job}", keep: [tier],
        about: "Running cascades, which copy blocks to a secondary tier"}
      kv_offload_tiering_promotion_job_failures_total: {type: counter, unit: "{job}", keep: [tier],
        about: Promotions that ended in an error}
      kv_offload_tiering_cascade_job_failures_total: {type: counter, unit: "{job}", keep: [tier],
        about: Cascades that ended in an error}
      kv_offload_tiering_promotion_allocation_failures_total: {type: counter, unit: "{failure}",
        about: Promotions that failed for lack of space}
      kv_offload_tiering_primary_write_usage_perc: {type: gauge, unit: "1", merge: mean, keep: [tier],
        about: Fraction of the primary tier locked for promotions}
      kv_offload_tiering_primary_read_usage_perc: {type: gauge, unit: "1", merge: mean, keep: [tier],
        about: Fraction of the primary tier locked for cascades}

  - needs: OffloadingConnector with a KVCR tier
    group: kv_transfer
    since: 0.30.0
    in: [V1]
    families:
      kvcr_duration_seconds: {type: histogram, unit: s, keep: [scope, result], group: latency,
        about: Duration of one stage of a KVCR operation}
      kvcr_transfer_bytes_total: {type: counter, unit: By, keep: [operation], about: Bytes transferred through KVCR}
      kvcr_transfer_blocks_total: {type: counter, unit: "{block}", keep: [operation],
        about: Blocks transferred through KVCR}
      kvcr_state: {type: gauge, unit: "1", keep: [resource], about: How many of each resource KVCR holds}
      kvcr_unserved_blocks_total: {type: counter, unit: "{block}", keep: [scope, reason], since: 0.35.0,
        about: Blocks asked of a KVCR peer and not received}

  - needs: SimpleCPUOffloadConnector
    group: kv_transfer
    since: 0.31.0
    in: [V1, Rust 0.35.0]
    families:
      simple_kv_offload_save_outcomes_total: {type: counter, unit: "{decision}", keep: [outcome],
        about: "Decisions whether to offload, by outcome"}
      simple_kv_offload_load_blocks_total: {type: counter, unit: "{block}",
        about: Offloaded blocks that were loaded again}
      simple_kv_offload_used_blocks: {type: gauge, unit: "{block}", about: Blocks of the offload pool that are locked}
      simple_kv_offload_pending_store_blocks: {type: gauge, unit: "{block}", about: Blocks queued for offloading}
      simple_kv_offload_info: {type: gauge, unit: "{block}", keep: [backend],
        to: vllm.simple_kv_offload_capacity_blocks, take: {label_product: [capacity_blocks]},
        about: Blocks that fit in the offload pool}
