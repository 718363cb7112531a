/** The browser tests run each of these. */
export const EXAMPLES = {
  "Slowest routes": `SELECT service, method, route, requests, errors, round(COLUMNS('_ms$'), 1)
FROM slowest_routes
ORDER BY p95_ms DESC
LIMIT 20`,
  Percentiles: `SELECT service, requests, round(COLUMNS('_ms$'), 1)
FROM latency_percentiles(now() - INTERVAL 15 MINUTE, now())
ORDER BY p95_ms DESC`,
  "Call graph": `SELECT caller, callee, calls, errors, round(mean_ms, 2) AS mean_ms
FROM call_graph
ORDER BY calls DESC`,
  "Latest timeline": `SELECT time, stage, text
FROM timeline
WHERE incident = (SELECT max(id) FROM incidents)
ORDER BY time`,
  "Recovery by recurrence": `SELECT recurrence, count(*) AS incidents,
  median(detect_seconds) AS detect_seconds, median(recover_seconds) AS recover_seconds
FROM recurrences
GROUP BY recurrence
ORDER BY recurrence`,
  "Success by action": `SELECT service, action, tried, worked
FROM action_success
ORDER BY tried DESC`,
  "Model against evidence": `SELECT model, count(*) AS asked, count_if(agreed) AS agreed, count_if(followed) AS followed
FROM model_agreement
GROUP BY model`,
  "History of k": `SELECT *
FROM k_history
ORDER BY time DESC
LIMIT 100`,
  "Every table and view": `SELECT table_name, string_agg(column_name, ', ' ORDER BY ordinal_position) AS columns
FROM information_schema.columns
GROUP BY table_name
ORDER BY table_name`,
};
