-- The initial population. Python fills in the names that follow a dollar sign.
INSERT INTO region
SELECT place - 1, name, tpch.remark(place, 1, 31, 115)
FROM unnest('{AFRICA,AMERICA,ASIA,EUROPE,MIDDLE EAST}'::text[]) WITH ORDINALITY r(name, place);

INSERT INTO nation
SELECT place - 1, name, region, tpch.remark(place, 2, 31, 114)
FROM unnest('{ALGERIA,ARGENTINA,BRAZIL,CANADA,EGYPT,ETHIOPIA,FRANCE,GERMANY,INDIA,INDONESIA,IRAN,
              IRAQ,JAPAN,JORDAN,KENYA,MOROCCO,MOZAMBIQUE,PERU,CHINA,ROMANIA,SAUDI ARABIA,VIETNAM,
              RUSSIA,UNITED KINGDOM,UNITED STATES}'::text[],
            '{0,1,1,1,4,0,3,3,2,2,4,4,2,4,0,0,0,1,2,3,4,2,3,3,1}'::int[])
     WITH ORDINALITY n(name, region, place);

-- Five suppliers in 10,000 have complaints, and five are recommended.
INSERT INTO supplier
SELECT key, tpch.numbered('Supplier', key), tpch.address(key, 10), nation,
       tpch.phone(key, 12, nation), tpch.cents(key, 13, -99999, 999999),
       CASE (key + 1000) % 2000
           WHEN 0 THEN overlay(remark PLACING 'Customer a Complaints' FROM 3)
           WHEN 500 THEN overlay(remark PLACING 'Customer a Recommends' FROM 3)
           ELSE remark END
FROM generate_series(1, $suppliers) key,
     LATERAL (SELECT tpch.draw(key, 11, 0, 24), tpch.remark(key, 14, 25, 100)) s(nation, remark);

-- Steps of 1 to 22 through the 92 colours give five different ones.
INSERT INTO part
SELECT key,
       (SELECT string_agg(('$colours'::text[])[(first + word * step) % 92 + 1], ' ')
        FROM generate_series(0, 4) word),
       'Manufacturer#' || maker, 'Brand#' || maker || tpch.draw(key, 23, 1, 5),
       concat_ws(' ', tpch.one_of(key, 24, '{STANDARD,SMALL,MEDIUM,LARGE,ECONOMY,PROMO}'),
                 tpch.one_of(key, 25, '{ANODIZED,BURNISHED,PLATED,POLISHED,BRUSHED}'),
                 tpch.one_of(key, 26, '{TIN,NICKEL,BRASS,STEEL,COPPER}')),
       tpch.draw(key, 27, 1, 50),
       concat_ws(' ', tpch.one_of(key, 28, '{SM,LG,MED,JUMBO,WRAP}'),
                 tpch.one_of(key, 29, '{CASE,BOX,BAG,JAR,PKG,PACK,CAN,DRUM}')),
       tpch.retail_price(key), tpch.remark(key, 30, 5, 22)
FROM generate_series(1, $parts) key,
     LATERAL (SELECT tpch.draw(key, 20, 0, 91), tpch.draw(key, 21, 1, 22), tpch.draw(key, 22, 1, 5))
         p(first, step, maker);

INSERT INTO partsupp
SELECT id / 4, tpch.supplier_of(id / 4, id % 4), tpch.draw(id, 31, 1, 9999),
       tpch.cents(id, 32, 100, 100000), tpch.remark(id, 33, 49, 198)
FROM generate_series(4, 4 * $parts + 3) id;

INSERT INTO customer
SELECT key, tpch.numbered('Customer', key), tpch.address(key, 40), nation,
       tpch.phone(key, 42, nation), tpch.cents(key, 43, -99999, 999999), tpch.segment(key, 44),
       tpch.remark(key, 45, 29, 116)
FROM generate_series(1, $customers) key, LATERAL (SELECT tpch.draw(key, 41, 0, 24)) c(nation);

CALL tpch.add_orders(0, $orders);
