CREATE OR REPLACE VIEW scores AS
WITH numbered AS (
    SELECT *, count(*) FILTER (learned) OVER (
        PARTITION BY service, signal ORDER BY time
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS learned_before
    FROM evaluations
), wanted AS (
    SELECT service, signal, time, unnest(range(learned_before - history, learned_before)) AS place
    FROM numbered
    WHERE history <= learned_before
), quartiles AS (
    SELECT wanted.service, wanted.signal, wanted.time,
        quantile_cont(past.value, 0.5) AS baseline,
        quantile_cont(past.value, 0.75) AS upper_quartile
    FROM wanted JOIN numbered AS past
        ON past.learned AND past.service = wanted.service AND past.signal = wanted.signal
        AND past.learned_before = wanted.place
    GROUP BY ALL
), levels AS (
    SELECT service, signal, time, baseline, greatest(
        (upper_quartile - baseline) / 0.6745,
        0.1 * baseline,
        CASE signal WHEN 'errors' THEN 0.01 ELSE 1 END
    ) AS spread
    FROM quartiles
)
SELECT time, service, signal, value, levels.baseline, levels.spread,
    (value - levels.baseline) / levels.spread AS score
FROM evaluations LEFT JOIN levels USING (service, signal, time)
