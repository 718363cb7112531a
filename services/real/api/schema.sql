CREATE ROLE app LOGIN PASSWORD 'first';
CREATE TABLE products AS SELECT id, 'Product ' || id AS name FROM generate_series(1, 5000) id;
ALTER TABLE products ADD PRIMARY KEY (id);
CREATE TABLE orders (id serial PRIMARY KEY, product int NOT NULL REFERENCES products);
GRANT ALL ON products, orders, orders_id_seq TO app;
