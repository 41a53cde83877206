"""One module for each command, named after it. Its function `command` holds the options and the help."""
