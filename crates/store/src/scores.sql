CREATE OR REPLACE VIEW scores AS
WITH numbered AS (
    SELECT time, service, signal, value, learned, history, count(*) FILTER (learned) OVER (
        PARTITION BY service, signal ORDER BY time
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS learned_before
    FROM evaluations
), quartiles AS (
    SELECT *, quantile_cont(value, [0.5, 0.75]) FILTER (learned) OVER (
        PARTITION BY service, signal ORDER BY learned_before
        RANGE BETWEEN history PRECEDING AND 1 PRECEDING
    ) AS quartile
    FROM numbered
)
SELECT time, service, signal, value,
    -- Retention may have removed the values that the oldest baselines were made of.
    CASE WHEN history BETWEEN 1 AND learned_before THEN quartile[1] END AS baseline,
    CASE WHEN baseline IS NOT NULL THEN greatest(
        (quartile[2] - baseline) / 0.6745,
        0.1 * baseline,
        least_spread(signal)
    ) END AS spread,
    (value - baseline) / spread AS score
FROM quartiles
