from gensweep.orchestrator.cli import main

main()
