-- What clients lose beside errors. Older rows don't have it.
ALTER TABLE service_seconds ADD COLUMN abandoned DOUBLE;
ALTER TABLE service_seconds ADD COLUMN missed DOUBLE;
ALTER TABLE service_seconds ADD COLUMN down_seconds DOUBLE;
ALTER TABLE service_minutes ADD COLUMN abandoned DOUBLE;
ALTER TABLE service_minutes ADD COLUMN missed DOUBLE;
ALTER TABLE service_minutes ADD COLUMN down_seconds DOUBLE;
ALTER TABLE service_sums ADD COLUMN abandoned DOUBLE;
ALTER TABLE service_sums ADD COLUMN missed DOUBLE;
ALTER TABLE service_sums ADD COLUMN down_seconds DOUBLE;
