-- Versions run on different numbers of machines, so their shares are compared. A compiler's clones count as their
-- function. Noise is less than three standard errors of the difference between two proportions.
WITH sides AS (
  SELECT regexp_replace(function, '([.](isra|constprop|part|cold|llvm|lto_priv)([.][0-9]+)*)+$', '') AS function,
         sum(CASE WHEN version = :old THEN period ELSE 0 END) AS old_period,
         sum(CASE WHEN version = :new THEN period ELSE 0 END) AS new_period,
         sum(CASE WHEN version = :old THEN samples ELSE 0 END) AS old_samples,
         sum(CASE WHEN version = :new THEN samples ELSE 0 END) AS new_samples
  FROM selected WHERE version IN (:old, :new) GROUP BY 1
), whole AS (
  SELECT greatest(CAST(sum(old_period) AS DOUBLE), 1) AS old_whole, CAST(sum(old_samples) AS DOUBLE) AS old_count,
         greatest(CAST(sum(new_period) AS DOUBLE), 1) AS new_whole, CAST(sum(new_samples) AS DOUBLE) AS new_count
  FROM sides
), shares AS (
  SELECT *, old_period / old_whole AS old_share, new_period / new_whole AS new_share,
         (old_samples + new_samples) / (old_count + new_count) AS pooled
  FROM sides CROSS JOIN whole
)
SELECT old_share * 100 AS old, new_share * 100 AS new, (new_share - old_share) * 100 AS delta,
       abs(new_share - old_share) <= 3 * sqrt(pooled * (1 - pooled) * (1 / old_count + 1 / new_count)) AS noise,
       CAST(old_period AS BIGINT) AS old_period, CAST(new_period AS BIGINT) AS new_period, function
FROM shares
ORDER BY abs(delta) DESC, function
LIMIT :limit
