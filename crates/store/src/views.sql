-- Made afresh at every start. A row is either in seconds or in minutes, never in both.
CREATE OR REPLACE VIEW request_series AS FROM request_seconds UNION ALL FROM request_minutes;
CREATE OR REPLACE VIEW service_series AS FROM service_seconds UNION ALL FROM service_minutes;
CREATE OR REPLACE VIEW signal_series AS FROM signal_seconds UNION ALL FROM signal_minutes;
CREATE OR REPLACE VIEW signals AS SELECT time, service, signal, value FROM signal_series;
CREATE OR REPLACE VIEW calls AS FROM call_seconds UNION ALL FROM call_minutes;

CREATE OR REPLACE VIEW requests AS
SELECT time, service, method, route, status, count, total_ms, outcome, protocol, error,
    coalesce(failed, outcome = 'error') AS failed
FROM request_series;

CREATE OR REPLACE VIEW polls AS FROM events WHERE source = 'poller';

CREATE OR REPLACE VIEW latency_buckets AS
SELECT time, service, method, route, unnest(bucket_ms) AS ms, unnest(bucket_count) AS count
FROM request_series;

-- `weighted_avg` makes NaN of weights that are all zero, and one NaN spoils every later mean.
CREATE OR REPLACE MACRO mean_by(value, weight) AS weighted_avg(value, nullif(weight, 0));

-- Nearest-rank percentiles of merged buckets: `ms` rising, and `seen` the running count.
CREATE OR REPLACE MACRO bucket_quantile(ms, seen, total, quantile) AS
    min(ms) FILTER (WHERE seen >= quantile * total);

CREATE OR REPLACE MACRO latency_percentiles(since, until) AS TABLE
WITH merged AS (
    SELECT service, ms, sum(count) AS count FROM latency_buckets
    WHERE time >= since::TIMESTAMPTZ AND time < until::TIMESTAMPTZ GROUP BY ALL
), running AS (
    SELECT *, sum(count) OVER (PARTITION BY service ORDER BY ms) AS seen,
        sum(count) OVER (PARTITION BY service) AS total
    FROM merged
)
SELECT service, max(total)::BIGINT AS requests,
    bucket_quantile(ms, seen, total, 0.5) AS p50_ms,
    bucket_quantile(ms, seen, total, 0.95) AS p95_ms,
    bucket_quantile(ms, seen, total, 0.99) AS p99_ms
FROM running GROUP BY service;

CREATE OR REPLACE MACRO requests_between(since, until, hours_from, hours_to) AS TABLE
FROM request_series WHERE time >= since::TIMESTAMPTZ AND time < least(until::TIMESTAMPTZ, hours_from::TIMESTAMPTZ)
UNION ALL FROM request_hours WHERE time >= hours_from::TIMESTAMPTZ AND time < hours_to::TIMESTAMPTZ
UNION ALL FROM request_series WHERE time >= hours_to::TIMESTAMPTZ AND time < until::TIMESTAMPTZ;

-- The daemon also passes the whole hours within the range that `request_hours` has.
CREATE OR REPLACE MACRO route_latency(since, until, hours_from := 'infinity', hours_to := 'infinity') AS TABLE
WITH totals AS (
    SELECT service, method, route, sum(count)::BIGINT AS requests,
        coalesce(sum(count) FILTER (WHERE coalesce(failed, outcome = 'error')), 0)::BIGINT AS errors,
        sum(total_ms) / sum(count) AS mean_ms
    FROM requests_between(since, until, hours_from, hours_to) GROUP BY ALL
), merged AS (
    SELECT service, method, route, ms, sum(count) AS count FROM (
        SELECT service, method, route, unnest(bucket_ms) AS ms, unnest(bucket_count) AS count
        FROM requests_between(since, until, hours_from, hours_to)
    ) GROUP BY ALL
), running AS (
    SELECT *, sum(count) OVER (PARTITION BY service, method, route ORDER BY ms) AS seen,
        sum(count) OVER (PARTITION BY service, method, route) AS total
    FROM merged
), percentiles AS (
    SELECT service, method, route,
        bucket_quantile(ms, seen, total, 0.5) AS p50_ms,
        bucket_quantile(ms, seen, total, 0.95) AS p95_ms,
        bucket_quantile(ms, seen, total, 0.99) AS p99_ms
    FROM running GROUP BY service, method, route
)
FROM totals LEFT JOIN percentiles USING (service, method, route);

CREATE OR REPLACE VIEW slowest_routes AS
FROM route_latency(now() - INTERVAL 1 HOUR, 'infinity') ORDER BY p95_ms DESC;

-- Beside errors, a request fails if its client left unanswered, or found no connection.
CREATE OR REPLACE MACRO sent_requests(requests, abandoned, missed) AS
    coalesce(sum(requests), 0) + coalesce(sum(abandoned), 0) + coalesce(sum(missed), 0);
CREATE OR REPLACE MACRO failed_requests(errors, abandoned, missed) AS sent_requests(errors, abandoned, missed);
-- With no requests, it goes by time.
CREATE OR REPLACE MACRO available_share(failed, sent, down_seconds, seen_seconds) AS
    1 - if(sent > 0, failed / sent, down_seconds / nullif(seen_seconds, 0));

CREATE OR REPLACE VIEW availability AS
SELECT *, available_share(failed, requests, down_seconds, seen_seconds) AS availability FROM (
    SELECT to_timestamp(epoch_ms(time) // 3600000 * 3600) AS time, service,
        sent_requests(requests, abandoned, missed) AS requests, failed_requests(errors, abandoned, missed) AS failed,
        coalesce(sum(down_seconds), 0) AS down_seconds, sum(seconds) AS seen_seconds
    FROM service_series GROUP BY 1, 2
);

CREATE OR REPLACE MACRO availability_between(since, until) AS TABLE
SELECT *, available_share(failed, requests, down_seconds, seen_seconds) AS availability FROM (
    SELECT service,
        sent_requests(requests, abandoned, missed) AS requests, failed_requests(errors, abandoned, missed) AS failed,
        coalesce(sum(down_seconds), 0) AS down_seconds, sum(seconds) AS seen_seconds
    FROM service_series WHERE time >= since::TIMESTAMPTZ AND time < until::TIMESTAMPTZ GROUP BY 1
);

CREATE OR REPLACE VIEW call_graph AS
SELECT caller, callee, external, sum(calls)::BIGINT AS calls, sum(errors)::BIGINT AS errors,
    sum(total_ms) / nullif(sum(calls), 0) AS mean_ms, max(time) AS last_seen
FROM calls GROUP BY ALL;

CREATE OR REPLACE VIEW incidents AS
SELECT id, service, root_cause, state, opened_at, closed_at, diagnosed_by, symptom, verdict,
    detect_seconds,
    CASE state WHEN 'resolved' THEN (epoch_ms(closed_at) - epoch_ms(opened_at)) / 1000 END AS recover_seconds,
    affected::VARCHAR[] AS affected,
    (record -> 'similar_cases')::BIGINT[] AS similar_cases,
    record ->> 'postmortem' AS postmortem,
    coalesce(record ->> '$.cause.kind', 'unknown') AS cause,
    coalesce(record ->> '$.cause.summary', 'unknown') AS cause_summary,
    case_summary ->> 'outcome' AS outcome
FROM incident_records;

CREATE OR REPLACE VIEW timeline AS
SELECT incident, moment."at" AS time, moment.stage, moment.text FROM (
    SELECT id AS incident, unnest(from_json(record -> 'timeline',
        '[{"at": "TIMESTAMPTZ", "stage": "VARCHAR", "text": "VARCHAR"}]')) AS moment
    FROM incident_records
);

CREATE OR REPLACE VIEW actions AS
SELECT incident, attempt."at" AS time, attempt.action, attempt.service, attempt.outcome, attempt.detail, load_fell,
    attempt.proof, attempt.hold
FROM (
    SELECT id AS incident, (record -> 'load_fell')::BOOLEAN AS load_fell, unnest(from_json(record -> 'actions',
        '[{"at": "TIMESTAMPTZ", "action": "VARCHAR", "service": "VARCHAR", "outcome": "VARCHAR", "detail": "VARCHAR",
           "proof": "VARCHAR", "hold": "VARCHAR"}]')) AS attempt
    FROM incident_records
);

CREATE OR REPLACE VIEW triggers AS
SELECT id AS incident, unnest(from_json(record -> 'triggers',
    '[{"service": "VARCHAR", "route": "VARCHAR", "signal": "VARCHAR", "value": "DOUBLE",
       "baseline": "DOUBLE", "score": "DOUBLE", "threshold": "DOUBLE"}]'), recursive := true)
FROM incident_records;

CREATE OR REPLACE VIEW incident_series AS
SELECT incidents.id AS incident, series.*
FROM (SELECT id, opened_at, closed_at, unnest(affected) AS service FROM incidents) AS incidents
JOIN service_series AS series ON series.service = incidents.service
    AND series.time >= opened_at - INTERVAL 5 MINUTE
    AND series.time <= coalesce(closed_at, now()) + INTERVAL 5 MINUTE;

CREATE OR REPLACE VIEW slowest_requests AS FROM slow_records
QUALIFY row_number() OVER (PARTITION BY service, epoch_ms(time) // 60000 ORDER BY wait_ms DESC) <= 5;

CREATE OR REPLACE VIEW lifecycle AS SELECT time, service, kind, what, is_deploy FROM change_records;
CREATE OR REPLACE VIEW changes AS SELECT time, service, what FROM lifecycle WHERE kind IN ('version', 'reload');
CREATE OR REPLACE VIEW deploys AS SELECT time, service FROM lifecycle WHERE is_deploy;

-- Up to five minutes on either side of each change. Each side ends at whatever else altered the
-- service: another change or a remedy and, before the change, an incident's opening or close.
-- What lies within 3 s is a step of the same change, such as a rollback's new start. The second
-- in which the change fell is partly of both sides, and counts for neither.
CREATE OR REPLACE MACRO change_effects(since, until) AS TABLE
WITH near AS (
    SELECT * FROM incident_records WHERE opened_at <= until::TIMESTAMPTZ + INTERVAL 5 MINUTE
        AND coalesce(closed_at >= since::TIMESTAMPTZ - INTERVAL 5 MINUTE, true)
), turns AS (
    SELECT service, time, true AS ends_after FROM changes
    WHERE time BETWEEN since::TIMESTAMPTZ - INTERVAL 5 MINUTE AND until::TIMESTAMPTZ + INTERVAL 5 MINUTE
    UNION ALL SELECT service, "at", true FROM (
        SELECT unnest(from_json(record -> 'actions',
            '[{"at": "TIMESTAMPTZ", "service": "VARCHAR", "outcome": "VARCHAR"}]'), recursive := true) FROM near
    ) WHERE outcome IN ('running', 'verifying', 'succeeded', 'inconclusive', 'contained', 'failed')
    UNION ALL SELECT service, unnest([opened_at, closed_at]), false
    FROM (SELECT unnest(affected::VARCHAR[]) AS service, opened_at, closed_at FROM near)
), sides AS (
    SELECT changes.time, changes.service, what,
        greatest(changes.time - INTERVAL 5 MINUTE,
            max(turns.time) FILTER (turns.time < changes.time - INTERVAL 3 SECOND)) AS begins,
        least(changes.time + INTERVAL 5 MINUTE,
            min(turns.time - INTERVAL 1 SECOND) FILTER (ends_after AND turns.time > changes.time + INTERVAL 3 SECOND)) AS ends
    FROM (FROM changes WHERE time BETWEEN since::TIMESTAMPTZ AND until::TIMESTAMPTZ) AS changes
    LEFT JOIN turns ON turns.service = changes.service
        AND turns.time BETWEEN changes.time - INTERVAL 5 MINUTE AND changes.time + INTERVAL 5 MINUTE
    GROUP BY changes.time, changes.service, what
), figures AS (
    SELECT sides.time, sides.service, what, requests, errors, mean_ms,
        series.time <= sides.time - INTERVAL 1 SECOND AS is_before, series.time > sides.time AS is_after
    FROM sides LEFT JOIN (
        FROM service_series WHERE time BETWEEN since::TIMESTAMPTZ - INTERVAL 5 MINUTE AND until::TIMESTAMPTZ + INTERVAL 5 MINUTE
    ) AS series ON series.service = sides.service AND series.time > begins AND series.time <= ends
)
SELECT time, service, what,
    sum(errors) FILTER (is_before) / nullif(sum(requests) FILTER (is_before), 0) AS error_rate_before,
    sum(errors) FILTER (is_after) / nullif(sum(requests) FILTER (is_after), 0) AS error_rate_after,
    mean_by(mean_ms, requests * is_before::INT) AS mean_ms_before,
    mean_by(mean_ms, requests * is_after::INT) AS mean_ms_after
FROM figures GROUP BY ALL;

CREATE OR REPLACE VIEW recurrences AS
SELECT id, root_cause, symptom,
    row_number() OVER (PARTITION BY root_cause, cause, symptom ORDER BY id) AS recurrence,
    opened_at, state, diagnosed_by, detect_seconds, recover_seconds, cause
FROM incidents
WHERE outcome NOT IN ('open', 'false_alarm')
    AND id NOT IN (SELECT id FROM incident_records WHERE (case_summary -> 'is_retry')::BOOLEAN);

CREATE OR REPLACE VIEW action_success AS
SELECT service, action, count(*) AS tried, count(*) FILTER (WHERE worked) AS worked
FROM (
    SELECT unnest(from_json(case_summary -> 'remedies',
        '[{"service": "VARCHAR", "action": "VARCHAR", "worked": "BOOLEAN"}]'), recursive := true)
    FROM incident_records
)
GROUP BY ALL;

CREATE OR REPLACE VIEW model_agreement AS
SELECT id AS incident, record ->> '$.model.model' AS model,
    record ->> '$.model.answer.root_cause' AS model_pick,
    record ->> '$.suspects[0].service' AS evidence_pick,
    model_pick = evidence_pick AS agreed,
    (record ->> '$.model.followed')::BOOLEAN AS followed,
    (record ->> '$.model.answer.confidence')::DOUBLE AS confidence,
    (record ->> '$.model.seconds')::DOUBLE AS seconds,
    record ->> '$.model.error' AS error
FROM incident_records WHERE (record ->> '$.model.model') IS NOT NULL;
