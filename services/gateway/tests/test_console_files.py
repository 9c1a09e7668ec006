import pytest


async def get(api, path, **headers):
    request = api.http.build_request("GET", api.url + path, headers=headers)
    del request.headers["authorization"]
    return await api.http.send(request)


@pytest.mark.parametrize(
    ("path", "media_type"),
    [
        ("/console", "text/html"),
        ("/console/main.js", "text/javascript"),
        ("/console/console.css", "text/css"),
    ],
)
async def test_the_console_is_served_without_a_token_and_revalidated(api, path, media_type):
    response = await get(api, path)
    assert (response.status_code, response.headers["content-type"]) == (200, f"{media_type}; charset=utf-8")
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert (await get(api, path, **{"if-none-match": response.headers["etag"]})).status_code == 304
    assert (await get(api, path, **{"if-none-match": '"older"'})).content == response.content


@pytest.mark.parametrize("path", ["/console/", "/console/index.html"])
async def test_other_names_of_the_page_lead_to_it(api, path):
    assert (await get(api, path)).next_request.url == f"{api.url}/console"


@pytest.mark.parametrize("name", ["missing.js", "..%2Faccess.py", "%2e%2e/access.py", "%00"])
async def test_nothing_else_is_served(api, name):
    assert (await get(api, f"/console/{name}")).status_code == 404
