# vLLM's KV connectors, which --kv-transfer-config chooses.
format: 1
server: vllm

sections:
  - needs: a KV connector that consumes
    group: kv_transfer
    families:
      num_requests_kv_fetch_by_stage: {type: gauge, unit: "{request}", keep: [stage], since: 0.32.0,
        in: [V1, Rust 0.34.0], about: "Requests that wait for remote KV entries, by how far the fetch has got"}

  - needs: NixlConnector
    group: kv_transfer
    since: 0.11.1
    families:
      nixl_xfer_time_seconds: {type: histogram, unit: s, group: latency, in: [V1, Rust 0.30.0],
        about: Duration of a NIXL transfer}
      nixl_post_time_seconds: {type: histogram, unit: s, group: latency, in: [V1, Rust 0.30.0],
        about: Time taken to hand a transfer to NIXL}
      nixl_bytes_transferred: {type: histogram, unit: By, in: [V1, Rust 0.30.0], about: Bytes in a NIXL transfer}
      nixl_num_descriptors: {type: histogram, unit: "{descriptor}", in: [V1, Rust 0.30.0],
        about: Descriptors in a NIXL transfer}
      nixl_num_failed_transfers_total: {type: counter, unit: "{transfer}", in: [V1, Rust 0.30.0],
        about: NIXL transfers that failed; from 0.35 with failed notifications}
      nixl_num_failed_notifications_total: {type: counter, unit: "{notification}", in: [V1, Rust 0.30.0],
        about: NIXL notifications that could not be delivered}
      nixl_num_kv_expired_reqs_total: {type: counter, unit: "{request}", since: 0.15.0, in: [V1, Rust 0.30.0],
        about: Requests whose KV blocks expired before a decoder fetched them by NIXL}
      nixl_num_notifications_after_expiry_total: {type: counter, unit: "{notification}", since: 0.32.0,
        in: [V1, Rust 0.34.0], about: NIXL notifications about blocks that had already expired}
      nixl_num_declined_expired_reads_total: {type: counter, unit: "{request}", since: 0.35.0,
        about: NIXL reads declined since their blocks had expired}

  - needs: HF3FSKVConnector
    group: kv_transfer
    since: 0.20.0
    in: [V1]
    families:
      hf3fs_save_duration_seconds: {type: histogram, unit: s, group: latency, about: Duration of a save to 3FS}
      hf3fs_load_duration_seconds: {type: histogram, unit: s, group: latency, about: Duration of a load from 3FS}
      hf3fs_num_failed_save_total: {type: counter, unit: "{operation}", about: Saves to 3FS that failed}
      hf3fs_num_failed_load_total: {type: counter, unit: "{operation}", about: Loads from 3FS that failed}

  - needs: the Mooncake store connector
    group: kv_transfer
    since: 0.22.0
    in: [V1, Rust 0.30.0]
    families:
      mooncake_store_operation_time_seconds: {type: histogram, unit: s, keep: [operation, status], group: latency,
        about: Duration of an operation on the Mooncake store}
      mooncake_store_operation_total: {type: counter, unit: "{operation}", keep: [operation, status],
        about: Operations on the Mooncake store}
      mooncake_store_operation_keys_total: {type: counter, unit: "{key}", keep: [operation, status],
        about: Keys that operations on the Mooncake store named}
      mooncake_store_operation_bytes_total: {type: counter, unit: By, keep: [operation, status],
        about: Bytes that operations on the Mooncake store carried}
      mooncake_store_operation_failed_keys_total: {type: counter, unit: "{key}", keep: [operation, status],
        about: Keys for which an operation on the Mooncake store failed}

  - needs: MooncakeConnector
    group: kv_transfer
    since: 0.33.0
    families:
      mooncake_xfer_time_seconds: {type: histogram, unit: s, group: latency, about: Duration of a Mooncake transfer}
      mooncake_bytes_transferred: {type: histogram, unit: By, about: Bytes in a Mooncake transfer}
      mooncake_num_descriptors: {type: histogram, unit: "{descriptor}", about: Descriptors in a Mooncake transfer}
      mooncake_num_failed_transfers_total: {type: counter, unit: "{transfer}",
        about: Mooncake transfers that failed at the sender}
      mooncake_num_failed_recvs_total: {type: counter, unit: "{transfer}",
        about: Mooncake transfers that failed at the receiver}
      mooncake_num_kv_expired_reqs_total: {type: counter, unit: "{request}",
        about: Requests whose KV blocks expired before a decoder fetched them by Mooncake}

  - needs: HiSparseConnector
    group: kv_transfer
    since: 0.30.0
    in: [V1]
    families:
      hisparse_cache_hits_total: {type: counter, unit: "{lookup}",
        about: "HiSparse lookups that the GPU's buffer satisfied"}
      hisparse_cache_misses_total: {type: counter, unit: "{lookup}",
        about: HiSparse lookups that had to go to the host}
      hisparse_host_to_device_bytes_total: {type: counter, unit: By,
        about: Bytes that HiSparse copied from host to GPU}
      hisparse_host_cache_usage_perc: {type: gauge, unit: "1", merge: mean, since: 0.32.0,
        about: "Fraction of HiSparse's host memory in use"}
      hisparse_pending_page_transfers: {type: gauge, unit: "{transfer}", since: 0.32.0,
        about: Pages that HiSparse has yet to copy}

  - needs: HiSparseConnector and --kv-cache-metrics
    group: latency
    since: 0.32.0
    in: [V1]
    families:
      hisparse_host_block_lifetime_seconds: {type: histogram, unit: s,
        about: How long a sampled HiSparse host block lived}
      hisparse_host_block_idle_before_evict_seconds: {type: histogram, unit: s,
        about: How long a sampled HiSparse host block went unused before it was evicted}
      hisparse_host_block_reuse_gap_seconds: {type: histogram, unit: s,
        about: Time between two uses of a sampled HiSparse host block}

  - needs: the UMBP connector
    group: kv_transfer
    since: 0.33.0
    in: [V1, Rust 0.34.0]
    families:
      umbp_transfer_submitted_total: {type: counter, unit: "{object}", keep: [operation],
        about: Objects that UMBP was asked to transfer}
      umbp_transfer_completed_total: {type: counter, unit: "{object}", keep: [operation],
        about: Objects that UMBP transferred}
      umbp_transfer_failed_total: {type: counter, unit: "{object}", keep: [operation],
        about: Objects that UMBP failed to transfer}
      umbp_transfer_bytes_total: {type: counter, unit: By, keep: [operation],
        about: Bytes of the objects that UMBP transferred}
