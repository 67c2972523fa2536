-- The rows that the options select. The other queries see them as `selected`.
SELECT * FROM samples
WHERE (:service IS NULL OR service = :service)
  AND (:version IS NULL OR version = :version)
  AND (:host IS NULL OR host = :host)
  AND (:event IS NULL OR event = :event)
  AND (:since IS NULL OR day >= :since)
  AND (:until IS NULL OR day <= :until)
