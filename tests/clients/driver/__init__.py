"""Installs, lints and runs the client programs, each against a broker of its own."""
