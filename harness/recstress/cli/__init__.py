"""The command line. `main` parses it; each other module carries out the commands of one family."""
