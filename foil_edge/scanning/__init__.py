"""`scan`: the events in files and folders, on all cores."""
