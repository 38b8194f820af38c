"""Tools for trying and developing Fanline: the local stack of services, and the demo."""
