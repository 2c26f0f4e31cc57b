"""Which limits may have been reached since admission last looked."""

from msgspec import Struct


class Tightened(Struct):
    users: set[str] = set()  # more of whose limit is used, or kept for earlier work
    budget: bool = False  # one has been spent

    def take(self) -> tuple[set[str], bool]:
        taken, self.users, self.budget = (self.users, self.budget), set(), False
        return taken
