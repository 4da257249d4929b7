from gnnxbench.cli import main

main()
