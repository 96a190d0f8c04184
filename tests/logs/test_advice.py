"""A log that lacks a column gets a command only on evidence, and each command that is printed reads it rightly."""

import json
import shlex

import pytest

from recstress import Refusal
from support.commands import cli
from support.logs import MS, TWO, S, events, lines, read

TIMES = ["2024-03-31 14:05:09", "2024-03-31 14:05:10"]
LOGGED = '192.0.2.1 - - [31/Mar/2024:16:05:09 +0200] "GET {} HTTP/1.1" 200 5\n'


def table(header, row):
    """Two events, of which `row` has the {time} or {seconds}, the {user} and the {item}."""
    cells = [{"time": time, "seconds": S + n, "user": 7 + n, "item": 5 + n} for n, time in enumerate(TIMES)]
    return header + "\n" + "".join(row.format(**each) + "\n" for each in cells)


def refusal(content, **columns):
    with pytest.raises(Refusal) as refused:
        events(content, **columns)
    return str(refused.value)


READ_AS_ADVISED = {
    "reviews": table("asin,overall,reviewerID,reviewerName,unixReviewTime", "{item},4.5,{user},Ann,{seconds}"),
    "invoices": table(
        "InvoiceNo,StockCode,Quantity,Invoice Date,CustomerID,Country", "9{item},{item},3,{time},{user},UK"
    ),
    "a person beside a session": table(
        "timestamp,contentId,personId,sessionId,userAgent", "{seconds},{item},{user},1,A"
    ),
    "a person beside a visit and a device": table(
        "Viewed At,Visit ID,Customer Ref,Product SKU,Device", "{time},v{item},{user},{item},web{user}"
    ),
    "one time in two spellings": table("uts,utc_time,listener,track", "{seconds},{time},{user},{item}"),
    "the time of loading": table(
        "etl_tstamp,derived_tstamp,domain_userid,contexts_product", '2024-04-01,{time},{user},"[{{""id"": {item}}}]"'
    ),
    "counts and flags": table("when,is_new_user,member_no,num_items,film", "{time},1{item},{user},1{user},{item}"),
    "a date of birth": table("birth_date,Zeitpunkt,user,item", "1990-01-0{item},{time},{user},{item}"),
    "a list of clicks": table("timestamp,user_id,clicked,shown", '{time},{user},[{item}],"[1, 2]"'),
    "links under another name": table("ts,user,referer,link", "{time},{user},/a/1{user},https://a.test/x/{item}"),
    "an id in the query": table("ts,user,url", "{time},{user},/see?user_id={user}0&product_id={item}&gclid={user}"),
    "a user's part of the path": table("ts,user,url", "{time},{user},/users/{user}0/products/{item}"),
    "sessions": lines(*({"session": u, "events": [{"aid": i, "ts": t}]} for t, _, _, u, i in TWO)),
    "a user's own time": lines(
        *({"user": {"id": u, "signup_at": 10**9 + u}, "item": i, "seen_at": t} for t, _, _, u, i in TWO)
    ),
    "all inside an item": lines(*({"Item": {"timestamp": t, "user_id": u, "item_id": i}} for t, _, _, u, i in TWO)),
    "an edge": lines(
        *({"ClientIP": u, "ClientRequestURI": f"/p/{i}", "EdgeStartTimestamp": t * 10**6} for t, _, _, u, i in TWO)
    ),
    "pairs": lines(
        *(
            {
                "ts": t,
                "user": u,
                "items": [],
                "params": [{"key": "page_location", "value": {"string_value": f"/a/{i}"}}],
            }
            for t, _, _, u, i in TWO
        )
    ),
}


@pytest.mark.parametrize("shape", READ_AS_ADVISED)
def test_the_printed_command_reads_the_log(shape):
    words = shlex.split(refusal(READ_AS_ADVISED[shape]).partition("this reads it: recstress ")[2])
    assert json.loads(cli(*words, "--json").stdout)["events"] == 2
    assert events(READ_AS_ADVISED[shape], **dict(word.split("=", 1) for word in words[3::2])) == TWO


NO_COMMAND = {
    "plays": (table("uts,utc_time,artist,track", "{seconds},{time},A,{item}"), "No column looks like the user."),
    "no header": (f"7\t5\t{S}\n8\t6\t{S + 1}\n", f"among: 1 (7), 2 (5), 3 ({S}). The time may be 3."),
    "letters": (table("ts,a,b", "{time},{user},{item}"), "No column looks like the item."),
    "a user's traits": (table("ts,user_age,user_agent,item", "{time},{user},A{user},{item}"), "like the user."),
    "an item's traits": (table("ts,user,product_price,item_count", "{time},{user},{item},{item}"), "like the item."),
    "a long id": (table("order_no,user,item", "{seconds},{user},{item}"), "No column looks like the time."),
    "two times": (table("sent,got,user,item", "{time},2024-04-0{item},{user},{item}"), "time may be sent or got."),
    "two items": (table("ts,user,track_id,video_id", "{time},{user},{item},1{item}"), "may be track_id or video_id."),
    "a flag": (table("ts,user,clicked", "{time},{user},1"), "No column looks like the item."),
    "unclear dates": (table("sold,user,item", "0{item}/01/2024,{user},{item}"), "The time may be sold."),
    "pages": ("".join(map(LOGGED.format, ["/about", "/cart", "/login"])), "give --column item=PATTERN"),
    "users' lists": ("".join(map(LOGGED.format, ["/v1/users/7/recs", "/v2/users/8/recs"])), "item=PATTERN"),
}


@pytest.mark.parametrize("shape", NO_COMMAND)
def test_without_evidence_no_command_is_printed(shape):
    content, said = NO_COMMAND[shape]
    message = refusal(content)
    assert said in message
    assert "recstress inspect" not in message


def test_a_pattern_without_a_column_of_urls_is_offered_one():
    content = table("ts,user,link", "{time},{user},/p/{item}")
    assert refusal(content, item="/p/{item}").endswith("--column 'item=/p/{item}' --column path=link")
    assert events(content, item="/p/{item}", path="link") == TWO


def test_an_option_is_printed_as_a_shell_takes_it():
    assert refusal(f"user,item,time,created at\n7,5,42,{MS}\n").endswith("--column 'time=created at'")


def test_a_user_that_was_passed_over_for_the_session_is_pointed_out():
    (note,) = read(table("ts,item,personId,sessionId", "{time},{item},{user},1{user}")).notes
    assert note.endswith("If personId is the user, give --column user=personId.")
