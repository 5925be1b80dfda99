"""JSON files, with errors that name the line of the object at fault."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from morcnn.data.formats.text import MOST_BYTES, read_text
from morcnn.data.labels import LineError
from morcnn.errors import DataError


class JsonFile:
    def __init__(self, path: str | Path, most_bytes: int = MOST_BYTES) -> None:
        self.path, self._text = path, read_text(path, most_bytes)
        try:
            self.content = json.loads(self._text)
        except json.JSONDecodeError as error:
            raise LineError(f"not valid JSON: {error.msg}").at(path, error.lineno) from None
        except (RecursionError, ValueError):
            raise DataError(f"{path}: not valid JSON: too deep, or a number too long") from None

    def objects(self, key: str) -> list[dict[str, Any]]:
        """The list under a top-level key."""
        found = self.content.get(key) if isinstance(self.content, dict) else None
        if not (isinstance(found, list) and all(isinstance(own, dict) for own in found)):
            raise LineError(f"expected a list of objects under {key!r}").at(self.path, 1)
        return found

    def parse_each[T](
        self, objects: Iterable[dict[str, Any]], parse: Callable[[Any], T]
    ) -> list[T]:
        """``parse`` may take for granted that keys are present, and values of the right kind."""
        results = []
        for own in objects:
            try:
                results.append(parse(own))
            except (LineError, KeyError, TypeError, ValueError, AttributeError) as error:
                raise LineError(_cause(error, own)).at(self.path, self._line_of(own)) from None
        return results

    def _line_of(self, wanted: dict[str, Any]) -> int:
        """The parser keeps no positions, so the objects that start with the same key are read again."""
        first_key = json.dumps(next(iter(wanted)), ensure_ascii=False) if wanted else "}"
        decoder = json.JSONDecoder()
        for start in re.finditer(r"\{\s*" + re.escape(first_key), self._text):
            with suppress(ValueError):
                if decoder.raw_decode(self._text, start.start())[0] == wanted:
                    return self._text.count("\n", 0, start.start()) + 1
        return 1


def _cause(error: Exception, own: dict[str, Any]) -> str:
    """With the object's id, since many files are one long line."""
    which = f" (id {str(own['id'])[:40]})" if "id" in own else ""
    if isinstance(error, KeyError):
        return f"an object with no {error}{which}"
    if isinstance(error, LineError):
        return f"{error}{which}"
    return f"a value of the wrong kind or length: {error}{which}"
