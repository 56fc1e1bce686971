"""Processes, compilers, emulators and object files: all that differs between desktops."""
