"""Models by data sets by seeds. `config.load_sweep` reads a sweep, and `run.run_sweep` runs it.

A `Study` chooses and tests one model's setting for one data set and seed, by asking for `Job`s. `schedule`
hands those to `local` or `cluster` workers, unless the `Journal` already has their `Record`.
"""
