-- The policy's state takes the names that the code has, and the first release's mitigations become orders.
INSERT INTO daemon_state
SELECT 'policy', json_object(
    'unresolved', coalesce(value -> 'lingering', '[]'),
    'limits', json_merge_patch(coalesce(value -> 'ledger', '{}'), json_object(
        'services', NULL,
        'starts', value -> '$.ledger.services',
        'mitigations', list_transform(json_extract(value, '$.ledger.mitigations[*]'), lambda it:
            json_merge_patch(it, json_object('order', CASE
                WHEN json_exists(it, '$.order.shift') THEN json_object('shift', NULL, 'undo', false,
                    'action', 'traffic_shift', 'target', json_extract(it, '$.order.shift'))
                WHEN json_exists(it, '$.order.limit') THEN json_object('limit', NULL, 'undo', false,
                    'action', 'rate_limit', 'target', json_extract(it, '$.order.limit[0]'),
                    'rate', json_extract(it, '$.order.limit[1]'))
                ELSE json_object() END))))))
FROM daemon_state WHERE key = 'standing';
DELETE FROM daemon_state WHERE key = 'standing';

-- The first release named no causes.
UPDATE incident_records
SET record = left(record::VARCHAR, -1) || ',"patterns":' || json_array(json_object('cause', 'unknown', 'symptom', symptom)) || '}'
WHERE NOT json_exists(record, '$.patterns');
