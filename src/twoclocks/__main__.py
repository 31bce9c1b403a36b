from twoclocks.cli import main

main()
