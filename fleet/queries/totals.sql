SELECT service, version, event, unit, count(DISTINCT recording) AS recordings,
       CAST(sum(samples) AS BIGINT) AS samples, CAST(sum(period) AS BIGINT) AS period
FROM selected
GROUP BY service, version, event, unit
ORDER BY service, version, event, unit
