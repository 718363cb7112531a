-- Repeats the services' series, five minutes to a row. The first tidying fills it from what is stored.
CREATE TABLE service_sums AS FROM service_seconds WITH NO DATA;

-- A minute in which no request was answered has no mean.
UPDATE service_minutes SET own_ms = NULL WHERE isnan(own_ms);
