"""The whole path on a made-up shop."""

import json
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from typer import Option

import nextclick
from nextclick.cli.arguments import Address
from nextclick.cli.output import print_evaluation, print_recommendations
from nextclick.errors import UserError
from nextclick.runtime.session import ray_session

SESSION = ["tent-01", "sleeping-bag-01"]


def demo(
    out: Annotated[Path | None, Option(help="A new folder in which to keep the log and the model.")] = None,
    address: Address = None,
) -> None:
    """Make a synthetic shop log, train on it, serve the model and ask it for a recommendation."""
    from nextclick.logs.synthetic import shop_log
    from nextclick.serving.server import running

    if out and out.exists():
        raise UserError(f"{out} already exists. Choose another --out.")
    print("make a log ...", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch, ray_session(address, for_serving=True):
        folder = out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        log, model = folder / "clicks.csv", folder / "shop"
        shop_log().to_csv(log, index=False)
        if evaluation := nextclick.train(log, model).card.test:
            print_evaluation(evaluation)

        print("start the server ...", file=sys.stderr)
        with running(model, port=0) as url:
            request = json.dumps({"items": SESSION, "k": 5, "exclude_seen": True})
            connection = HTTPConnection(urlsplit(url).netloc, timeout=60)
            connection.request("POST", "/v1/recommend", request, {"Content-Type": "application/json"})
            answer = json.load(connection.getresponse())
            connection.close()
    print(f"\nPOST /v1/recommend {request}")
    print_recommendations((item["item_id"], item["score"]) for item in answer["items"])
    if out:
        print(f"The log is {log}, and the model is {model}.")
    print("\nNow with your own log: nextclick train clicks.csv --out shop && nextclick serve shop")
