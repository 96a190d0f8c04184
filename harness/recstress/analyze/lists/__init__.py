"""A target's lists, and what is known of them: the evidence on which the measures of lists rest.

`store` holds the lists, with `keys` in place of ids, and `reference` says how a list differs from the one that it is
held against. `viewed` and `seen` know what its user had viewed, and `withdrawn` and `freshness` what the target was
told of the items. `evidence` gathers all that once for a run, with the witnesses' judgement.
"""
