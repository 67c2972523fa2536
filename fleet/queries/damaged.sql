-- A file that has been mended since is not listed.
SELECT path, message
FROM (SELECT *, row_number() OVER (PARTITION BY path ORDER BY seen DESC) AS age FROM recordings) AS history
WHERE age = 1 AND status = 'damaged'
ORDER BY path
