-- What the generator and the batches share. Python fills in the names that follow a dollar sign.
-- Every value is a hash of its row's key and a salt for its column, so the data is repeatable.
CREATE SCHEMA tpch;

CREATE FUNCTION tpch.draw(key bigint, salt int, low int, high int) RETURNS int
    IMMUTABLE PARALLEL SAFE
    RETURN low + (hashint8extended(key, salt) & 9223372036854775807) % (high - low + 1);

CREATE FUNCTION tpch.one_of(key bigint, salt int, options text[]) RETURNS text IMMUTABLE
    RETURN options[tpch.draw(key, salt, 1, cardinality(options))];

CREATE FUNCTION tpch.cents(key bigint, salt int, low int, high int) RETURNS numeric IMMUTABLE
    RETURN tpch.draw(key, salt, low, high) * 0.01;

CREATE FUNCTION tpch.remark(key bigint, salt int, shortest int, longest int) RETURNS text IMMUTABLE
    RETURN encode(substr('$text'::bytea, tpch.draw(key, salt, 1, $text_length - longest),
                         tpch.draw(key, -salt, shortest, longest)), 'escape');

CREATE FUNCTION tpch.address(key bigint, salt int) RETURNS text IMMUTABLE
    RETURN left(encode(sha256(int8send(key * 100 + salt)), 'base64'), tpch.draw(key, salt, 10, 40));

CREATE FUNCTION tpch.phone(key bigint, salt int, nation int) RETURNS text STABLE
    RETURN concat_ws('-', nation + 10, tpch.draw(key, salt, 100, 999),
                     tpch.draw(key, salt + 100, 100, 999), tpch.draw(key, salt + 200, 1000, 9999));

CREATE FUNCTION tpch.numbered(prefix text, number int) RETURNS text IMMUTABLE
    RETURN prefix || '#' || lpad(number::text, 9, '0');

CREATE FUNCTION tpch.retail_price(part int) RETURNS numeric IMMUTABLE
    RETURN (90000 + part / 10 % 20001 + 100 * (part % 1000)) * 0.01;

-- The inner modulus has no effect from 240 suppliers up. Below that it keeps the four distinct.
CREATE FUNCTION tpch.supplier_of(part int, choice int) RETURNS int IMMUTABLE
    RETURN (part + choice * ($suppliers / 4 + (part - 1) / $suppliers % greatest($suppliers / 12, 1)))
           % $suppliers + 1;

CREATE FUNCTION tpch.segment(key bigint, salt int) RETURNS text IMMUTABLE
    RETURN tpch.one_of(key, salt, '{AUTOMOBILE,BUILDING,FURNITURE,MACHINERY,HOUSEHOLD}');

CREATE FUNCTION tpch.priority(key bigint, salt int) RETURNS text IMMUTABLE
    RETURN tpch.one_of(key, salt, '{1-URGENT,2-HIGH,3-MEDIUM,4-NOT SPECIFIED,5-LOW}');

CREATE FUNCTION tpch.ship_mode(key bigint, salt int) RETURNS text IMMUTABLE
    RETURN tpch.one_of(key, salt, '{REG AIR,AIR,RAIL,SHIP,TRUCK,MAIL,FOB}');

-- Every third customer places no order.
CREATE FUNCTION tpch.buyer(key bigint, salt int) RETURNS int IMMUTABLE
    RETURN (3 * tpch.draw(key, salt, 1, $customers - $customers / 3) - 1) / 2;

-- The load uses the first 8 of every 32 keys. Inserted orders take the next 8, and so on.
CREATE FUNCTION tpch.order_key(ordinal bigint) RETURNS bigint IMMUTABLE
    RETURN ordinal % $orders / 8 * 32 + ordinal % $orders % 8 + ordinal / $orders * 8 + 1;

CREATE FUNCTION tpch.order_date(key bigint) RETURNS date IMMUTABLE
    RETURN date '1992-01-01' + tpch.draw(key, 50, 0, 2405);

CREATE PROCEDURE tpch.add_orders(first bigint, count bigint) LANGUAGE sql
BEGIN ATOMIC
    WITH drawn AS (
        SELECT o.key, o.day, number, id, tpch.draw(id, 60, 1, $parts) AS part,
               tpch.draw(id, 61, 1, 50) AS quantity, tpch.cents(id, 62, 0, 10) AS discount,
               tpch.cents(id, 63, 0, 8) AS tax, o.day + tpch.draw(id, 64, 1, 121) AS shipped
        FROM (SELECT tpch.order_key(ordinal) AS key, tpch.order_date(tpch.order_key(ordinal)) AS day
              FROM generate_series(first, first + count - 1) ordinal OFFSET 0) o,
             generate_series(1, tpch.draw(o.key, 51, 1, 7)) number,
             LATERAL (SELECT o.key * 8 + number AS id) line
        OFFSET 0
    ), lines AS (
        INSERT INTO lineitem
        SELECT key, part, tpch.supplier_of(part, tpch.draw(id, 65, 0, 3)), number, quantity,
               quantity * tpch.retail_price(part), discount, tax,
               CASE WHEN received > '1995-06-17' THEN 'N' ELSE tpch.one_of(id, 66, '{R,A}') END,
               CASE WHEN shipped > '1995-06-17' THEN 'O' ELSE 'F' END,
               shipped, day + tpch.draw(id, 67, 30, 90), received,
               tpch.one_of(id, 68, '{DELIVER IN PERSON,COLLECT COD,NONE,TAKE BACK RETURN}'),
               tpch.ship_mode(id, 69), tpch.remark(id, 70, 10, 43)
        FROM drawn, LATERAL (SELECT shipped + tpch.draw(id, 71, 1, 30) AS received) receipt
        RETURNING l_orderkey AS key, l_linestatus AS status,
                  l_extendedprice * (1 + l_tax) * (1 - l_discount) AS charge
    )
    INSERT INTO orders
    SELECT key, tpch.buyer(key, 52), status, total, tpch.order_date(key), tpch.priority(key, 53),
           tpch.numbered('Clerk', tpch.draw(key, 54, 1, $clerks)), 0, tpch.remark(key, 55, 19, 78)
    FROM (SELECT key, CASE WHEN min(status) = max(status) THEN min(status) ELSE 'P' END AS status,
                 sum(charge) AS total
          FROM lines GROUP BY key) totals
    ORDER BY key;
END;
