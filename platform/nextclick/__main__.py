from nextclick.cli.main import main

main()
