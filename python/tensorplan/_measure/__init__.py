"""Running a model's file in a stock runtime, in a child process, to see what it really takes.

`process` starts and watches a `child`, which loads one of the `runtimes` through its `in_*` module and reads the
`memory` counters. `inputs` makes what the model is fed, and `fit` searches for the largest size by real runs.
"""
