-- A function counts once towards `children`, however often it is in a stack.
WITH own AS (
  SELECT function, min(dso) AS dso, count(DISTINCT dso) AS dsos, sum(samples) AS samples, sum(period) AS period
  FROM selected GROUP BY function
), passed AS (
  SELECT function, sum(period) AS period
  FROM (SELECT explode(array_distinct(stack)) AS function, period FROM selected) AS frames
  GROUP BY function
), whole AS (
  SELECT greatest(CAST(sum(period) AS DOUBLE), 1) AS period FROM selected
)
SELECT coalesce(own.period, 0) / whole.period * 100 AS self,
       passed.period / whole.period * 100 AS children,
       CAST(coalesce(own.samples, 0) AS BIGINT) AS samples,
       CAST(coalesce(own.period, 0) AS BIGINT) AS period,
       CASE WHEN own.dsos > 1 THEN '[several]' ELSE coalesce(own.dso, '') END AS dso,
       passed.function AS function
FROM passed LEFT JOIN own ON own.function = passed.function CROSS JOIN whole
ORDER BY 1 DESC, 2 DESC, 6
LIMIT :limit
