"""A laptop, a head and a worker made of namespaces, and what a user does with them. Start it with run.sh."""
