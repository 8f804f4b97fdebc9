from denseuq.cli import main

main()
