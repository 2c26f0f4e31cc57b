from muster_bench.main import main

main()
