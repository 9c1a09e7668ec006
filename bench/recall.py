"""How much of the evidence for a question newt's history search finds, beside plain BM25.

    .venv/bin/python -m bench.recall FILE

docs/recall.md gives the method. FILE is JSON, compressed with xz: a list of conversations, each with
`messages` (an id, a role and a text) and `questions` (a question, and as evidence the ids that answer it).
"""

import argparse
import asyncio
import json
import lzma
import re
import secrets
import sqlite3
from contextlib import closing
from pathlib import Path
from statistics import mean

import httpx

from newtkit.testing.process import run_newt

HITS = 10
FUNCTION_WORDS = (
    "a an the of to in on at for and or is are was were be been do does did what when where who which why "
    "how has have had with his her their s it that this would"
)


def recall(question, found):
    evidence = set(question["evidence"])
    return len(evidence & set(found)) / len(evidence)


def with_bm25(conversation):
    ignored = FUNCTION_WORDS.split()
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE t USING fts5(id UNINDEXED, text, tokenize='porter unicode61')")
        db.executemany("INSERT INTO t VALUES (:id, :text)", conversation["messages"])
        for question in conversation["questions"]:
            words = re.findall(r"\w+", question["question"].lower())
            query = " OR ".join(f'"{word}"' for word in words if word not in ignored)
            hits = db.execute("SELECT id FROM t WHERE t MATCH ? ORDER BY rank LIMIT ?", [query, HITS])
            yield recall(question, [hit[0] for hit in hits])


async def with_newt(http, key, conversation):
    messages = conversation["messages"]
    for message in messages:
        (await http.post(f"/{key}/history", json=message)).raise_for_status()
    for question in conversation["questions"]:
        answer = await http.get(f"/{key}/history/search", params={"q": question["question"], "limit": HITS})
        hits = answer.raise_for_status().json()["entries"]
        yield recall(question, [messages[hit["seq"]]["id"] for hit in hits])


async def main(conversations):
    nowhere, token = "http://127.0.0.1:9", secrets.token_hex()  # No turn runs, so nothing calls this address.
    tables = {
        "routes": {"r": {"protocol": "openai-chat", "model": "m", "base_url": nowhere}},
        "models": {"m": {"chain": ["r"]}},
        "agents": {"a": {"token_env": "TOKEN", "context_provider": nowhere}},
    }
    async with (
        run_newt(tables, {"TOKEN": token}) as newt,
        httpx.AsyncClient(
            base_url=f"{newt.url}/v1/agents/a/sessions", headers={"authorization": f"Bearer {token}"}
        ) as http,
    ):
        found = [[each async for each in with_newt(http, *pair)] for pair in enumerate(conversations)]
    result = {
        "questions": sum(map(len, found)),
        "bm25": round(mean(each for conversation in conversations for each in with_bm25(conversation)), 3),
        "newt": round(mean(each for scores in found for each in scores), 3),
        "newt, by conversation": [round(mean(scores), 3) for scores in found],
    }
    print(json.dumps(result))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path)
    asyncio.run(main(json.loads(lzma.decompress(parser.parse_args().file.read_bytes()))))
