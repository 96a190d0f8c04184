"""From a run folder to the frames that the analysis works on.

`frames` has `Records`, which all the rest of the analysis reads. `reading` fills it, with `blame` and `page_requests`.
A long run does not fit in memory, so only a `user_subset` is held one by one, and all other messages as `bundles`.
`traits` and `added_columns` fetch columns that only some callers need.
"""
