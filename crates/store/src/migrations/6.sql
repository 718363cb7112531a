-- Starts, stops, reloads and new versions become one record. `deploys` is now a view of it.
CREATE TABLE merged AS
SELECT time, service, what, if(what = 'its workers were replaced', 'reload', 'version') AS kind, false AS is_deploy
FROM change_records
UNION ALL SELECT time, service, 'it was started or changed', 'start', true FROM deploys;
DROP TABLE change_records;
DROP TABLE deploys;
ALTER TABLE merged RENAME TO change_records;
