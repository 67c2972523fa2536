-- The rows that the options select. The other queries see them as `selected`.
-- A store may have an event of a hybrid machine once for each kind of CPU, as cpu_atom/cycles/P and cpu_core/cycles/P.
SELECT recording, service, version, unit, samples, period, function, dso, stack, whole_event AS event
FROM (
  SELECT *, CASE WHEN counter = '' THEN event WHEN modifiers = '' THEN counter
                 ELSE concat(counter, ':', modifiers) END AS whole_event
  FROM (
    SELECT *, regexp_extract(event, '^(cpu_|armv|apple_)[^/]*/([^/]+)/[^/]*$', 2) AS counter,
           regexp_extract(event, '/([^/]*)$', 1) AS modifiers
    FROM samples
  ) AS named
) AS joined
WHERE (:service IS NULL OR service = :service)
  AND (:version IS NULL OR version = :version)
  AND (:host IS NULL OR host = :host)
  AND (:event IS NULL OR whole_event = :event OR event = :event)
  AND (:since IS NULL OR day >= :since)
  AND (:until IS NULL OR day <= :until)
