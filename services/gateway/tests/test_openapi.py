import asyncio
import re
from datetime import UTC, datetime

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from newt_gateway.adapters.operations import OPERATIONS
from newtcore.codec import encode
from newtcore.memory import Memory
from newtcore.model import Usage
from newtcore.questions import Question
from newtcore.records import TurnRecord
from support.gateway import TOKEN, bearer

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
async def schema(module_api):
    loaded = await asyncio.to_thread(schemathesis.openapi.from_url, f"{module_api.url}/openapi.json")
    loaded.validate()
    return loaded


async def test_every_route_needs_the_token(api):
    for operation in OPERATIONS:
        url = api.url + operation.path.format(agent="assistant", key="ana", id="m1")
        response = await api.http.request(operation.method, url, headers=bearer("wrong"))
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize(
    "operation",
    [operation for operation in OPERATIONS if not operation.path.endswith("/live")],  # it never ends
    ids=lambda operation: operation.handler.__name__,
)
async def test_generated_requests_get_the_documented_answers(api, schema, operation):
    await api.post("ana")
    await api.commit("ana", "Hello.")
    await api.update("ana", "memory = $2", encode(Memory((Question("m1", "pay", {}, {}),))))
    record = TurnRecord("t", "failed", False, datetime.now(UTC), 1, (), Usage(), (), ())
    await api.database.execute("INSERT INTO turns SELECT id, 1, $1 FROM sessions", encode(record))
    described = schema[operation.path][operation.method]
    known = {"agent": "assistant", "key": "ana", "id": "m1"}
    path = {name: known[name] for name in re.findall(r"{(\w+)}", operation.path)}

    @given(
        described.as_strategy(path_parameters=path)
        | described.as_strategy(path_parameters={"agent": "assistant"})
    )
    @settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    def call(case):
        case.call_and_validate(headers=bearer(TOKEN), checks=CHECKS)

    await asyncio.to_thread(call)
