from muster_chaos.main import main

main()
