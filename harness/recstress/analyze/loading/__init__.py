"""From a run folder to the frames that the analysis works on, with the blame for each failure."""
