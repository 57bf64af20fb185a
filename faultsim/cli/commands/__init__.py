"""One module a command: its options, and the verbs that it calls."""
