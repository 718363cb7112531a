-- Every signal that is one number an interval. `readings` counts those that a row pools.
CREATE TABLE signal_seconds (time TIMESTAMPTZ, service VARCHAR, signal VARCHAR, value FLOAT, readings INTEGER);
CREATE TABLE signal_minutes AS FROM signal_seconds;
-- Repeats the two above, five minutes to a row.
CREATE TABLE signal_sums AS FROM signal_seconds;

-- What the detector counts as an error. It is null in older rows, whose `outcome` stands in.
ALTER TABLE request_seconds ADD COLUMN failed BOOLEAN;
ALTER TABLE request_minutes ADD COLUMN failed BOOLEAN;
ALTER TABLE request_hours ADD COLUMN failed BOOLEAN;

CREATE TABLE change_records (time TIMESTAMPTZ, service VARCHAR, what VARCHAR);

-- Each was among its service's five slowest of the minute when it ended.
CREATE TABLE slow_records (time TIMESTAMPTZ, service VARCHAR, method VARCHAR, template VARCHAR, status INTEGER, wait_ms DOUBLE);
