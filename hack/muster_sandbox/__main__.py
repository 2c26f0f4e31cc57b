from muster_sandbox.main import main

main()
