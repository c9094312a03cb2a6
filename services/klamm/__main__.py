from klamm.cli import main

main()
