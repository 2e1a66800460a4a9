from leastwise.command import main

main()
