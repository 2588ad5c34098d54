from cronce.cli.main import main

main()
