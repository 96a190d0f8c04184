"""A web server's requests, whichever server logged them: the names of their columns, and what the cells mean."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

# Those that keep the query come first.
_URLS = "request_uri client_request_uri url request_url page_location page_url path request uri page cs_uri_stem"
REQUEST_COLUMNS = {
    "path": [*_URLS.split(), "request_path", "client_request_path"],
    "query": ["cs_uri_query", "query_string", "uri_query", "url_query", "args"],  # where it is logged apart
    "status": ["status", "status_code", "response_code", "sc_status", "edge_response_status", "downstream_status"],
    "method": ["method", "request_method", "http_method", "cs_method", "client_request_method"],
}
# Beside the usual names for a time.
REQUEST_TIMES = ["edge_start_timestamp", "start_time", "start_utc", "time_iso8601", "time_local", "msec"]
CLIENTS = ["client", "client_ip", "remote_addr", "remote_ip", "c_ip", "client_addr", "x_forwarded_for", "ip"]
_REQUEST_LINE = r"^([A-Z]+) (\S+) HTTP/\S+$"


def whole_requests(fields: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """From the cells of REQUEST_COLUMNS: `path` as a URL with its query, and `method` if it has no column."""
    urls = fields["path"].cast(pa.string())
    found = {}
    if pc.any(pc.match_substring(urls, " HTTP/")).as_py():
        if "method" not in fields:
            found["method"] = pc.replace_substring_regex(urls, r"^(?:([A-Z]+) )?.*$", r"\1")
        urls = pc.replace_substring_regex(urls, _REQUEST_LINE, r"\2")
    if "query" in fields:
        queries = pc.ascii_ltrim(fields["query"].cast(pa.string()), "?")
        whole = pc.or_(pc.is_in(queries, pa.array(["", "-"])), pc.match_substring(urls, "?"))
        urls = pc.if_else(whole, urls, pc.binary_join_element_wise(urls, queries, "?"))
    return found | {"path": urls}


def addresses(clients: pa.Array) -> pa.Array:
    """Without the proxies that follow a client's address, and without its port, which changes with each connection."""
    if pc.any(pc.match_substring_regex(clients, r"[,\[]|\.\d+:")).as_py():
        clients = pc.replace_substring_regex(clients, ",.*", "")
        clients = pc.replace_substring_regex(clients, r"^(?:([\d.]+):\d+|\[(.*)\](?::\d+)?)$", r"\1\2")
    return clients
