SELECT stack, CAST(sum(period) AS BIGINT) AS period FROM selected GROUP BY stack ORDER BY stack
