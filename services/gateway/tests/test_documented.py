import json
import re
from pathlib import Path

from newtcore.codec import encode
from newtcore.memory import Memory
from newtcore.questions import Question
from support.gateway import open_api

PAGE = Path(__file__).parents[3] / "docs" / "event-api.md"
EXCHANGE = re.compile(r"(\w+) (\S+)\n(.*)HTTP/1.1 (\d+)\n(.*)", re.DOTALL)
VARYING = re.compile(r'("(?:created_at|received_at|turn)": ?)"[^"]+"')


def steady(text):
    return json.loads(VARYING.sub(r"\1null", text))


async def test_the_documented_exchanges_happen_as_written(database_url):
    examples = re.findall(r"```http\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    assert examples
    async with open_api(database_url) as api:
        for example in examples:
            method, path, body, status, answer = EXCHANGE.fullmatch(example).groups()
            if path.endswith("/approvals"):  # as a turn would have left them
                questions = tuple(Question(**each) for each in json.loads(answer)["approvals"])
                await api.update("ana", "memory = $2", encode(Memory(questions)))
            response = await api.http.request(method, api.url + path, content=body.strip())
            assert response.status_code == int(status), example
            if answer:
                assert steady(response.text) == steady(answer)
