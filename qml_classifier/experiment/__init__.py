"""From a config, through a run, to a run folder."""
