"""One line for each record, as text or as JSON."""

import logging

from pythonjsonlogger.json import JsonFormatter

LEVELS = ("debug", "info", "warning", "error")
FORMATS = ("text", "json")
_CONTROL = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # Messages quote what users wrote, which must not forge a line or drive a terminal.
        return super().formatMessage(record).translate(_CONTROL)


def configure_logging(level: str, form: str) -> None:
    fields = "%(asctime)s %(levelname)s %(message)s"
    handler = logging.StreamHandler()
    renamed = {"asctime": "time", "levelname": "level"}
    json = JsonFormatter(fields, rename_fields=renamed)
    handler.setFormatter(json if form == "json" else _TextFormatter(fields))
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
