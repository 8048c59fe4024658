"""Cuts a stream of bytes into chunks of whole lines, one record a line, within the limits on size."""

import codecs
import json
import re

from edgeids_streams.runtime.problems import BAD_RECORDS, Problems

MAX_LINE = 1 << 20

_MAX_ERRORS = 200  # In one chunk, after which its rest is one bad record: each costs a pass over the chunk.
_DOCUMENT = re.compile(rb"\s*(\[\s*[{\]]|\{\s*\n)")
_NEXT_RECORD = re.compile(r"(?<=\n)[ \t]*\{|(?<=\},)\s*\{")


class Lines:
    """Keeps a half-written last line until the rest of it comes."""

    def __init__(self, origin: str, problems: Problems) -> None:
        self._origin = origin
        self._problems = problems
        self.tail = b""
        self._too_long = False

    def feed(self, data: bytes) -> bytes:
        if self._too_long:
            _, found, data = data.partition(b"\n")
            self._too_long = not found
            data = found + data
        # A final CR may be the first half of a CRLF.
        cut = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        chunk = b""
        if cut:
            chunk = b"".join([self.tail, memoryview(data)[:cut]])
            self.tail = b""
        self.tail += data[cut:]
        if len(self.tail) > MAX_LINE:
            self.tail = b""
            self._too_long = True
            self._refuse()
        return self._within_limit(chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk)

    def finish(self) -> bytes:
        return self.feed(b"\n") if self.tail else b""

    def _within_limit(self, chunk: bytes) -> bytes:
        # Any longer line spans one of these half-limit stretches.
        step = MAX_LINE // 2
        if all(chunk.find(b"\n", at, at + step) >= 0 for at in range(0, len(chunk), step)):
            return chunk
        lines = chunk.split(b"\n")
        for at, line in enumerate(lines):
            if len(line) > MAX_LINE:
                lines[at] = b""
                self._refuse()
        return b"\n".join(lines)

    def _refuse(self) -> None:
        self._problems.report(BAD_RECORDS, f"{self._origin}: a record is over the limit of {MAX_LINE} bytes")


class Document(Lines):
    """JSON that is pretty-printed or in an array, put back to one object a line."""

    def __init__(self, origin: str, problems: Problems) -> None:
        super().__init__(origin, problems)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._text = ""
        self._scan = json.JSONDecoder().raw_decode

    def feed(self, data: bytes) -> bytes:
        return self._objects(self._text + self._decoder.decode(data), final=False)

    def finish(self) -> bytes:
        return self._objects(self._text, final=True)

    def _objects(self, text: str, final: bool) -> bytes:
        found = []
        errors = 0
        at = text.find("{")
        while at >= 0:
            try:
                end = self._scan(text, at)[1]
                found.append(text[at:end].replace("\n", " ").replace("\r", " "))
            except (ValueError, RecursionError) as error:
                errors += 1
                following = _NEXT_RECORD.search(text, getattr(error, "pos", at + 1)) if errors < _MAX_ERRORS else None
                if not following and not final and errors < _MAX_ERRORS and len(text) - at <= MAX_LINE:
                    break
                # The line reader finds it broken too, and reports it with the others.
                end = following.start() if following else len(text)
                found.append(text[at:end].replace("\n", " ").replace("\r", " "))
            at = text.find("{", end)
        self._text = text[at:] if at >= 0 else ""
        return self._within_limit("".join(line + "\n" for line in found).encode())


def splitter(head: bytes, origin: str, problems: Problems) -> Lines:
    """The splitter that suits a stream that starts with these bytes."""
    return (Document if _DOCUMENT.match(head) else Lines)(origin, problems)
