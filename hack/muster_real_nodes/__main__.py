from muster_real_nodes.main import main

main()
