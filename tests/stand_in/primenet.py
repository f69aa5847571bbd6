"""Runs AutoPrimeNet against a stand-in for the PrimeNet server.

    unshare --net --map-root-user python3 primenet.py autoprimenet.py OPTIONS...

Standard output gets the parameters of each request, as a line of JSON. `ASSIGNMENTS` in the
environment is a JSON list of the replies to requests for work; when those are used up, the server
has none.
"""

import json
import os
import runpy
import socket
import sys
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

import requests

NO_ASSIGNMENT = 40

assignments: list[dict[str, object]] = json.loads(os.environ.get("ASSIGNMENTS", "[]"))


def transaction(asked: dict[str, str]) -> str:
    """The reply to a request in PrimeNet's version 5 protocol, whose kind is `t`."""
    reply: dict[str, object] = {"pnErrorResult": 0, "pnErrorDetail": "SUCCESS"}
    if asked["t"] == "uc":
        reply |= {"g": asked["g"], "u": asked["u"], "un": asked["u"], "cn": "rig", "od": 0}
    elif asked["t"] == "ga":
        reply |= assignments.pop(0) if assignments else {"pnErrorResult": NO_ASSIGNMENT}
    elif asked["t"] == "ar":
        reply["pnErrorDetail"] = "CPU credit is 0.0001 GHz-days."
    return "".join(f"{key}={value}\n" for key, value in reply.items()) + "==END==\n"


def send(_: requests.Session, request: requests.PreparedRequest, **__: Any) -> requests.Response:
    url = urlsplit(str(request.url))
    asked = dict(parse_qsl(url.query))
    print(json.dumps(asked), file=sys.__stdout__, flush=True)
    if url.path == "/v5server/":
        body = transaction(asked)
    elif url.path == "/proof_upload/":
        need = {0: int(asked["FileSize"]) - 1}
        body = json.dumps({"URLToUse": "https://primenet.invalid/chunk", "need": need})
    elif url.path == "/chunk":
        body = json.dumps({"FileUploaded": True})
    else:
        sys.exit(f"unexpected request to {url.netloc}{url.path}")
    response = requests.Response()
    response.status_code, response.encoding, response._content = 200, "utf-8", body.encode()
    return response


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this machine's network is in reach: run this under `unshare --net`")
    # AutoPrimeNet announces a prime, a cofactor too, by a webhook and by e-mail.
    for results in Path().rglob("results*.txt"):
        if any(json.loads(line).get("status") == "P" for line in results.read_text().splitlines()):
            sys.exit(f"{results} holds a prime, which AutoPrimeNet must not see")
    del sys.argv[0]
    sys.stdout = sys.stderr
    with mock.patch.object(requests.Session, "send", send):
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
