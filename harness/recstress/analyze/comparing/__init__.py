"""One target or run against another.

The files that judge a release, in the order in which to read them:

    compare         who is set against whom, and the verdict
    baseline        one baseline, its twin, and the steps of each comparison with it
    pairing         what two sides share, and so what can be compared
    differences     how each measure differs, with its interval
    changes         what pairing the requests shows, which these find:
        paired_latency  a candidate that is slower, request by request
        paired_lists    the two lists for each request, from which:
            list_kinds      more users on common lists, or on short ones
            lost_items      part of the catalogue that is gone
            overlap         weighted by rank
            movement        how far the lists moved, and for whom
            examples        a few users' lists side by side
    regression      the gates on all of that
    own_gates       which gates of the candidate's own run count against it
    release         the verdict of a mirrored run
"""
