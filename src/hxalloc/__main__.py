from hxalloc._cli import main

main()
