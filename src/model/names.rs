//! The output names that code has to know. Servers' own names live in the schemas.

pub const TTFT: &str = "gen_ai.server.time_to_first_token";
pub const TPOT: &str = "gen_ai.server.time_per_output_token";
pub const DURATION: &str = "gen_ai.server.request.duration";
/// The histograms of the GenAI convention, which are always refined.
pub const REQUEST_LATENCIES: [&str; 3] = [TTFT, TPOT, DURATION];

pub const INTER_TOKEN_LATENCY: &str = "inference.inter_token_latency";
pub const QUEUE_TIME: &str = "inference.request.queue_time";
pub const OUTPUT_TOKENS: &str = "inference.request.output_tokens";
pub const TOKENS: &str = "inference.tokens";
pub const FINISHED: &str = "inference.requests.finished";
pub const HANDLED: &str = "inference.requests.handled";
pub const FAILED: &str = "inference.requests.failed";
pub const RUNNING: &str = "inference.requests.running";
pub const WAITING: &str = "inference.requests.waiting";
pub const KV_CACHE: &str = "inference.kv_cache.utilization";
pub const SLOTS: &str = "inference.slots.utilization";
pub const STALL_TIME: &str = "inference.engine.stall_time";
pub const INPUT_TOKENS: &str = "inference.request.input_tokens";
pub const PREFIX_QUERIES: &str = "inference.prefix_cache.queries";
pub const PREFIX_HITS: &str = "inference.prefix_cache.hits";
pub const PREEMPTIONS: &str = "inference.preemptions";
pub const ENERGY: &str = "hw.energy";
pub const BUSY_TIME: &str = "inference.engine.busy_time";
pub const SATURATED_TIME: &str = "inference.engine.saturated_time";
pub const WAITING_PEAK: &str = "inference.requests.waiting_peak";
pub const KV_CACHE_PEAK: &str = "inference.kv_cache.utilization_peak";
/// Each metric that keeps what a gauge did between exports, and that gauge.
pub const SATURATION: [(&str, &str); 4] =
    [(BUSY_TIME, RUNNING), (SATURATED_TIME, WAITING), (WAITING_PEAK, WAITING), (KV_CACHE_PEAK, KV_CACHE)];
pub const SLO_JUDGED: &str = "inference.slo.judged";
pub const SLO_MET: &str = "inference.slo.met";
pub const SLO_TARGET: &str = "inference.slo.target";
pub const TARGET_INFO: &str = "infertap.target.info";
/// What `metrics.profile: essential` keeps: all that the dashboard and the rules in `monitoring/` read.
#[rustfmt::skip]
pub const ESSENTIAL: [&str; 24] = [
    TTFT, TPOT, DURATION, QUEUE_TIME, FINISHED, HANDLED, FAILED, TOKENS, ENERGY, SLO_JUDGED, SLO_MET, SLO_TARGET,
    RUNNING, WAITING, WAITING_PEAK, BUSY_TIME, SATURATED_TIME, STALL_TIME, PREEMPTIONS, KV_CACHE, KV_CACHE_PEAK,
    SLOTS, PREFIX_HITS, PREFIX_QUERIES,
];

pub const MODEL: &str = "gen_ai.request.model";
pub const PROVIDER: &str = "gen_ai.provider.name";
pub const OPERATION: &str = "gen_ai.operation.name";
pub const TOKEN_TYPE: &str = "gen_ai.token.type";
pub const ERROR_TYPE: &str = "error.type";
pub const ENGINE: &str = "inference.engine.index";
pub const ROLE: &str = "inference.role";
pub const SOURCE: &str = "infertap.source";
pub const SLO_NAME: &str = "inference.slo.name";
pub const SLO_CRITERION: &str = "inference.slo.criterion";
pub const QUANTILE: &str = "quantile";
/// The attributes that come from no label of a server's.
pub const ADDED_ATTRIBUTES: [&str; 5] = [PROVIDER, OPERATION, ROLE, SOURCE, ERROR_TYPE];
