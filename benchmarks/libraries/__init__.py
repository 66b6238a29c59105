"""gc_backend and its peers behind one interface. Import a peer only where it is installed."""
