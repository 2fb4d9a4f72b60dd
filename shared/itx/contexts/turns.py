"""Whose input some work descends from, and so whom it acts for. Pure."""

from collections.abc import Sequence

from itx.platform.actors import AGENT, Actor, PersonRef
from itx.platform.ids import digest
from itx.platform.records import Record

MAX_ASKERS = 50


class Turn(Record):
    """The input that a model request carries. What the request sets going inherits it.

    A script that is run directly, and each run of a schedule, is a turn of its own. The defaults
    describe input from nobody known, which is how data of format 1 is read.
    """

    id: str = ""
    """It changes whenever the model reads input that is not this turn's own work."""
    askers: list[PersonRef] = []
    """The people whose input it carries."""
    senders: list[Actor] = []
    """The identities under which a reply was asked for, those that are no person's too."""
    has_strangers: bool = True
    """Some of its input is no person's, such as a webhook's, a bot's or a plain token's."""
    others_spoke: bool = True
    """Words that are not its one person's have been in the thread, now or at any earlier time."""
    payer: PersonRef | None = None
    """The asker whose budget it draws on."""

    @classmethod
    def of(cls, person: PersonRef | None, id: str) -> "Turn":
        """The turn of one sender's input."""
        if person is None:
            return cls(id=id)
        return cls(id=id, askers=[person], has_strangers=False, others_spoke=False, payer=person)

    @classmethod
    def joined(cls, turns: Sequence["Turn"]) -> "Turn":
        """The turn that carries all of these, which are given oldest first. Nobody pays yet."""
        if not turns:
            return cls()
        ids = sorted({turn.id for turn in turns})
        askers = {person.account: person for turn in turns for person in turn.askers}
        senders = dict.fromkeys(actor for turn in turns for actor in turn.senders)
        return cls(
            id=ids[0] if len(ids) == 1 else turn_id(*ids),
            askers=list(askers.values())[:MAX_ASKERS],
            senders=list(senders)[-MAX_ASKERS:],
            has_strangers=any(turn.has_strangers for turn in turns),
            others_spoke=len(askers) != 1 or any(turn.others_spoke for turn in turns),
        )

    @property
    def person(self) -> PersonRef | None:
        """Whom it acts for: the one person who sent all of its input."""
        return self.askers[0] if len(self.askers) == 1 and not self.has_strangers else None

    def sent_by(self, actor: Actor) -> "Turn":
        """An agent that passes a turn on only works for those who sent it."""
        if actor in self.senders or (self.senders and actor.kind == AGENT):
            return self
        return self.replace(senders=[*self.senders, actor][-MAX_ASKERS:])

    def among(self, *threads: "Speakers") -> "Turn":
        """The same turn, in threads where these have spoken."""
        others = any(each.include_others_than(self.person) for each in threads)
        return self.replace(others_spoke=self.others_spoke or others)


class Speakers(Record):
    """Who has ever put words into a thread."""

    first: str | None = None
    """The account of the first person to speak."""
    has_others: bool = False

    def with_words_of(self, person: PersonRef | None) -> "Speakers":
        """None stands for anyone or anything that is not a known person."""
        if person is None or self.include_others_than(person):
            return self.replace(has_others=True)
        return self.replace(first=person.account)

    def joined(self, *others: "Speakers") -> "Speakers":
        accounts = dict.fromkeys(each.first for each in (self, *others) if each.first)
        has_others = len(accounts) > 1 or any(each.has_others for each in (self, *others))
        return Speakers(first=next(iter(accounts), None), has_others=has_others)

    def include_others_than(self, person: PersonRef | None) -> bool:
        return person is None or self.has_others or self.first not in (None, person.account)

    @property
    def sole_account(self) -> str | None:
        return None if self.has_others else self.first


def turn_id(*parts: str) -> str:
    return f"turn_{digest(*parts)}"
