"""Programs that run in a process of their own, with the Python that has their packages."""
