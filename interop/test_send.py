"""`redial send` against the OpenAI imitation, with kills on the way."""

import json
import subprocess
import time
from collections import Counter

from kit.process import REDIAL, run, running
from kit.sdks import write_chats
from kit.servers import busy_api

ROWS, AT_ONCE, KILLS = 1000, 20, 3


def test_a_thousand_chats_with_three_kills_end_with_one_result_each_and_none_billed_twice(tmp_path):
    rows, out = tmp_path / "rows.jsonl", tmp_path / "out.jsonl"
    write_chats(rows, ROWS)
    with busy_api("openai") as api:
        send = [REDIAL, "send", "-i", rows, "--base-url", api.url, "--policy", "openai", "-c", AT_ONCE, "-o", out]
        for _ in range(KILLS):
            with running(*send, "--resume", stderr=subprocess.DEVNULL) as process:
                time.sleep(1.5)
                process.kill()
        last = run(*send, "--resume")
        billed = Counter(hit.call for hit in api.hits() if hit.status == 200)

    results = [json.loads(line) for line in out.read_text().splitlines()]
    assert sorted(int(result["custom_id"]) for result in results) == list(range(ROWS))
    assert set(billed.values()) == {1}
    doubtful = [result for result in results if not result["ok"]]
    assert 0 < len(doubtful) <= KILLS * AT_ONCE
    assert {result["fate"] for result in doubtful} == {"maybe-served"}
    assert all(result["custom_id"] in billed for result in results if result["ok"])
    assert last.returncode == 3
