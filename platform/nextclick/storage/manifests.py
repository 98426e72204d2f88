"""Reading the versioned JSON manifests of datasets and models."""

from pydantic import BaseModel, ValidationError

from nextclick.errors import UserError
from nextclick.storage.errors import raise_if_transient
from nextclick.storage.paths import Location


class _Versioned(BaseModel):
    format_version: int


def read_manifest[Manifest: BaseModel](path: Location, schema: type[Manifest], newest_format: int) -> Manifest:
    text = _read(path)
    while True:
        try:
            found = _Versioned.model_validate_json(text).format_version
            if found > newest_format:
                raise UserError(
                    f"{path} has format {found}, and this nextclick reads up to {newest_format}: upgrade it."
                )
            return schema.model_validate_json(text)
        except ValidationError as error:
            # An object in S3 that is replaced while it is being opened comes cut to its old size.
            earlier, text = text, _read(path)
            if text == earlier:
                raise UserError(f"{path} is damaged: {UserError.of(error)}") from error


def _read(path: Location) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise_if_transient(error, path)
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error
