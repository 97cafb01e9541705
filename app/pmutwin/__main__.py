from pmutwin.cli import main

main()
