"""The verdicts in the function's log."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from drainer.aws.account import Account, Json

_PAGE_SECONDS = 130


def verdicts(account: Account, log_group: str, since: float) -> Iterator[tuple[float, Json]]:
    """Each telling, with its time."""
    search: Json = {
        "logGroupName": log_group,
        "startTime": int(max(0, since) * 1000),
        "filterPattern": '"Verdict:"',
    }
    while True:
        page = account.using("logs", "filter_log_events", partial(_page, search), _PAGE_SECONDS)
        for event in page.get("events", ()):
            if verdict := _verdict_in(event["message"]):
                yield event["timestamp"] / 1000, verdict
        if not page.get("nextToken"):  # a page may be empty and still not be the last
            return
        search = {**search, "nextToken": page["nextToken"]}


def _page(search: Json, client: Any) -> Json:
    page: Json = client.filter_log_events(**search)
    return page


def _verdict_in(line: str) -> Json | None:
    with suppress(ValueError, KeyError, TypeError):
        verdict: Json = json.loads(line)["verdict"]
        if verdict["outcome"] and verdict["instance_id"]:
            return verdict
    return None
