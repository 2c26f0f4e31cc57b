from pyspark import SparkContext

with SparkContext() as context:
    total = context.parallelize(range(1001), 4).map(lambda number: number * number).sum()
    print(f"the sum of squares is {total}", flush=True)
