"""Keeps a Spark executor busy with a join and a grouping. The executor is the driver's own JVM."""

# mypy: disable-error-code=import
from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
QUERY = """select count(*), max(total) from (
  select a.k, sum(length(b.name)) as total
  from (select id % 50021 as k from range(2000000)) a
  join (select id as k, sha1(cast(id as string)) as name from range(300000)) b using (k) group by a.k)"""
spark.sql(QUERY).collect()
print("ready", flush=True)
while True:
    spark.sql(QUERY).collect()
