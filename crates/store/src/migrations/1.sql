CREATE TABLE request_seconds (
    time TIMESTAMPTZ, service VARCHAR, method VARCHAR, route VARCHAR, status INTEGER, outcome VARCHAR,
    protocol VARCHAR, error VARCHAR, count BIGINT, total_ms DOUBLE, bucket_ms DOUBLE[], bucket_count BIGINT[]
);
CREATE TABLE request_minutes AS FROM request_seconds;
-- Repeats whole hours of the two above, so that long ranges are quick.
CREATE TABLE request_hours AS FROM request_seconds;

CREATE TABLE service_seconds (
    time TIMESTAMPTZ, service VARCHAR, seconds DOUBLE, requests DOUBLE, errors DOUBLE,
    mean_ms FLOAT, p50_ms FLOAT, p95_ms FLOAT, p99_ms FLOAT, own_ms FLOAT, waiting FLOAT,
    baseline_ms FLOAT, band_ms FLOAT
);
CREATE TABLE service_minutes AS FROM service_seconds;

CREATE TABLE call_seconds (
    time TIMESTAMPTZ, caller VARCHAR, callee VARCHAR, external BOOLEAN,
    calls BIGINT, errors BIGINT, total_ms DOUBLE
);
CREATE TABLE call_minutes AS FROM call_seconds;

CREATE TABLE events (
    time TIMESTAMPTZ, service VARCHAR, event_id VARCHAR, endpoint VARCHAR, latency_ms DOUBLE,
    status_code INTEGER, error_rate_1m DOUBLE, is_degraded BOOLEAN, error_detail VARCHAR,
    source VARCHAR, schema_version VARCHAR
);

CREATE TABLE evaluations (
    time TIMESTAMPTZ, service VARCHAR, signal VARCHAR, value DOUBLE,
    baseline DOUBLE, spread DOUBLE, score DOUBLE, learned BOOLEAN, history INTEGER
);

CREATE TABLE host (
    time TIMESTAMPTZ, cpu_pressure FLOAT, memory_pressure FLOAT, io_pressure FLOAT,
    disk_used FLOAT, oom_kills BIGINT
);

CREATE TABLE incident_records (
    id BIGINT PRIMARY KEY, service VARCHAR, root_cause VARCHAR, state VARCHAR,
    opened_at TIMESTAMPTZ, closed_at TIMESTAMPTZ, diagnosed_by VARCHAR, symptom VARCHAR,
    detect_seconds DOUBLE, verdict VARCHAR, affected JSON, case_summary JSON, record JSON
);

CREATE TABLE k_history (
    time TIMESTAMPTZ, service VARCHAR, old_k DOUBLE, k DOUBLE, incident BIGINT, reason VARCHAR
);

CREATE TABLE deploys (time TIMESTAMPTZ, service VARCHAR);

CREATE TABLE outbox (id UUID DEFAULT uuid(), queued_at TIMESTAMPTZ, receiver VARCHAR, body JSON);

CREATE TABLE daemon_state (key VARCHAR PRIMARY KEY, value JSON);
