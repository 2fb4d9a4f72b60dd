import pytest

from itx.access.people import People
from itx.platform.actors import Actor
from itx.platform.errors import ItxError

ADA, BEN = Actor("slack:UADA"), Actor("slack:UBEN")


@pytest.fixture
def people(backend):
    return People(backend)


def add(people, id, *identities):
    return people.save("p", id, lambda it: it.replace(role="member", identities=list(identities)))


def test_a_stranger_keeps_their_account_when_they_are_given_an_id_and_a_role(people):
    stranger = people.meet("p", ADA, "Ada")
    assert (stranger.id, stranger.role) == ("slack-uada", None)
    assert people.meet("p", ADA, "Ada") == stranger

    ada = add(people, "ada", ADA)

    assert people.of_account("p", stranger.account) == people.of_actor("p", ADA) == ada
    assert list(people.all("p")) == [ada]


def test_an_identity_belongs_to_one_person(people):
    add(people, "ada", ADA)
    with pytest.raises(ItxError, match="already belongs to the person ada"):
        add(people, "eve", ADA)

    add(people, "ada", BEN)
    assert people.of_actor("p", ADA) is None
    assert add(people, "eve", ADA).identities == [ADA]


def test_a_new_person_with_a_deleted_ones_id_has_nothing_of_theirs(people):
    old = add(people, "ada", ADA)
    people.delete("p", "ada")
    add(people, "ada")

    assert people.of_account("p", old.account) is None
    assert people.of_actor("p", ADA) is None
