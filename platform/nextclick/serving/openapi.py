"""The OpenAPI description of the HTTP API."""

from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from nextclick.serving.schema import MAX_BODY_BYTES, Health, Problem, RecommendRequest, RecommendResponse


def describe_api(*, needs_token: bool) -> dict[str, Any]:
    bodies = (RecommendRequest, RecommendResponse, Health, Problem)
    references, schemas = models_json_schema(
        [(body, "validation") for body in bodies], ref_template="#/components/schemas/{model}"
    )

    def content(description: str, body: type[BaseModel]) -> dict[str, Any]:
        return {"description": description, "content": {"application/json": {"schema": references[body, "validation"]}}}

    def probe(summary: str) -> dict[str, Any]:
        return {"get": {"summary": summary, "responses": {"200": content("Yes", Health)}}}

    recommend = {
        "summary": "The items most likely to be clicked next",
        "security": [{"token": []}] if needs_token else [],
        "requestBody": {"required": True, **content("A session", RecommendRequest)},
        "responses": {
            "200": content("The recommendations", RecommendResponse),
            "401": content("The API token is missing or wrong", Problem),
            "413": content(f"The body is longer than {MAX_BODY_BYTES} bytes", Problem),
            "422": content("The body is invalid", Problem),
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "nextclick", "version": version("nextclick")},
        "paths": {
            "/v1/recommend": {"post": recommend},
            "/healthz": probe("Is the server alive?"),
            "/readyz": probe("Is the model loaded and warm?"),
        },
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
