"""Each reason and flag in words, to follow "the request" or "the list"."""

EXPLANATIONS = {
    "late": "came after the deadline",
    "no_reply": "got no reply",
    "connect_timeout": "could not connect in time",
    "not_sent": "could not be sent, as every connection was busy",
    "refused": "had the connection refused",
    "reset": "had the connection reset",
    "closed": "had the connection closed before any reply",
    "truncated": "got a reply that was cut off",
    "http_status": "got an error status",
    "bad_http": "got a reply that is not HTTP",
    "tls": "failed in TLS",
    "too_large": "got a reply that is too large",
    "stream_refused": "had the HTTP/2 stream refused by a server that was reached",
    "empty_body": "got an empty body",
    "not_json": "got a reply that is not JSON",
    "wrong_shape": "got a reply without the list, or with an entry that has no id",
    "empty_list": "got an empty list",
    "unexpected": "got a reply that did not meet expect",
    "parent_failed": "was not sent, as a call that it waits for had failed",
    "no_value": "was not sent, as there was no value for one of its placeholders",
    "accepted_status": "got a status that is a right answer, and no list",
    "short": "had fewer items than asked for",
    "over_limit": "had more items than asked for",
    "duplicate": "held an item twice",
    "current_item": "held the very item that the user was viewing",
    "unknown_item": "held an item that is not in the catalogue",
    "wrong_publisher": "held another publisher's item",
    "unrecommendable": "held an item that must not be recommended",
    "not_a_candidate": "held an item that was not among its candidates",
    "repeated": "held an item that an earlier call of its page had given",
    "already_seen": "held an item that the user had already seen",
}


def explanation(word: str) -> str:
    """Any other word is a flag that the user named."""
    return EXPLANATIONS.get(word, "did not pass the hook's check")
