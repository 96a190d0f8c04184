"""What the witnesses show: whether the load degraded the lists, in which way, how many, and at what cost.

A healthy recommender's answers move by themselves, so a list that differs from a later one proves nothing. Witnesses
are users whom chance puts into two groups. The calm group visits before the load, and the loaded group during it. Once
the load has drained, all are asked again. What the loaded group shows beyond the calm one is the load's doing.

The files, in the order in which to read them:

What was answered
    testimony       each witness with its first list and its later one
    traffic         the lists of all the run's other requests
    likeness        which lists are one and the same, or are made of the same few items

Whether there was harm
    signs           what marks a degraded list: against its reference (paired), or against other lists (unpaired)
    later_answers   the witnesses' references, and how much of each can be relied on
    trends          what the load made popular, which a healthy target may follow
    chance          whether a sign is commoner in one group, and by how much
    experiment      tests every sign, and picks the clearest as the evidence
    leaks           other users' lists, of which a few are proof
    aftermath       harm that outlasts the load

What the harm was
    kinds_of_harm   its name, such as a popular fallback or a cut list
    recognising     how to know such a list among all the run's requests
    shares          from the witnesses to the share of degraded lists among any requests
    example         one such list, which a reader can look up
    cost            the hits that a degraded list loses

What a pass is worth
    planting        the least harm that this run would have seen
    unjudged        why a run can tell nothing, in words for the user

`judgement` takes these steps in turn, and is what the measures and the report ask.
"""
