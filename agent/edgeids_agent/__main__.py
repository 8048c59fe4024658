from edgeids_agent.cli import main

main()
