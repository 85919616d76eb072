"""`streamml serve`: predictions over HTTP from a model that goes on learning.

A request that changes anything passes `gate`, which checks it, and is written to the journal in `store`.
Then `live_loop` learns it on a thread of its own, in the journal's order. Predictions come from `answers`,
which reads the model directly and waits for neither. `service` ties these together and `app` speaks HTTP.
"""
