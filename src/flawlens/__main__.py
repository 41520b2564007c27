from flawlens.cli import main

main()
