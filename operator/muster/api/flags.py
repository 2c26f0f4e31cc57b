"""The flags that the operator and the webhook read alike."""

import argparse

from muster.api import logs
from muster.api.duration import DurationError, parse_duration


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except DurationError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def add_log_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--log-level", type=str.lower, choices=logs.LEVELS, default="info", help="least logged")
    add("--log-format", choices=logs.FORMATS, default="text", help="of each line")
