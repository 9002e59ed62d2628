-- Updates one row in every `stride` of each large table. The salt differs in each batch.
UPDATE lineitem
SET l_quantity = tpch.draw(l_orderkey * 8 + l_linenumber, $salt, 1, 50),
    l_extendedprice = tpch.draw(l_orderkey * 8 + l_linenumber, $salt, 1, 50)
                      * tpch.retail_price(l_partkey),
    l_discount = tpch.cents(l_orderkey, $salt + 1, 0, 10),
    l_commitdate = l_commitdate + tpch.draw(l_orderkey, $salt + 2, -20, 20),
    l_shipmode = tpch.ship_mode(l_orderkey, $salt + 3)
WHERE tpch.draw(l_orderkey * 8 + l_linenumber, $salt + 4, 1, $stride) = 1;

UPDATE orders
SET o_custkey = tpch.buyer(o_orderkey, $salt), o_orderpriority = tpch.priority(o_orderkey, $salt + 1),
    o_orderdate = o_orderdate - tpch.draw(o_orderkey, $salt + 2, 0, 30)
WHERE tpch.draw(o_orderkey, $salt + 5, 1, $stride) = 1;

UPDATE customer
SET c_acctbal = tpch.cents(c_custkey, $salt, -99999, 999999),
    c_mktsegment = tpch.segment(c_custkey, $salt + 1)
WHERE (c_custkey + $salt) % least($stride, $customers) = 0;

UPDATE partsupp
SET ps_availqty = tpch.draw(ps_partkey + ps_suppkey, $salt, 1, 9999),
    ps_supplycost = tpch.cents(ps_partkey + ps_suppkey, $salt + 1, 100, 100000)
WHERE tpch.draw(ps_partkey::bigint * $suppliers + ps_suppkey, $salt + 6, 1, $stride) = 1;

UPDATE part SET p_size = tpch.draw(p_partkey, $salt, 1, 50)
WHERE (p_partkey + $salt) % least($stride, $parts) = 0;

UPDATE supplier
SET s_acctbal = tpch.cents(s_suppkey, $salt, -99999, 999999),
    s_nationkey = tpch.draw(s_suppkey, $salt + 1, 0, 24)
WHERE (s_suppkey + $salt) % least($stride, $suppliers) = 0;
