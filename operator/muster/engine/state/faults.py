"""Keeps a fault in the engine from stopping the operator. Tests get the exception instead."""

import logging
from collections.abc import Callable, Iterator
from typing import TypeVar

from msgspec import Struct

from muster.engine.model.clock import Clock, wake
from muster.engine.model.group import Subject
from muster.engine.model.settings import Settings
from muster.engine.state.outbox import Outbox

S = TypeVar("S", bound=Subject)
log = logging.getLogger(__name__)
_MOST_ROUNDS = 20_000


class Faults(Struct, eq=False):
    settings: Settings
    clock: Clock
    outbox: Outbox

    def rounds(self, of: str) -> Iterator[int]:
        """Bounds a loop that should end by itself."""
        yield from range(_MOST_ROUNDS)
        if not self.settings.isolate_faults:
            raise RuntimeError(f"{of} does not come to rest")
        log.error("%s does not come to rest; going on shortly", of)
        self.clock.alarm(self, self.clock.now + 1, wake)

    def guard(self, action: Callable[[S], object], subject: S) -> bool:
        """Run what concerns one object, and say whether that went well."""
        try:
            action(subject)
        except Exception as error:
            if not self.settings.isolate_faults:
                raise
            log.exception("cannot handle %s", subject)
            self.outbox.warn(subject, "InternalError", repr(error))
            return False
        return True
