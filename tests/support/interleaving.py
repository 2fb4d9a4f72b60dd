"""Making a race come out one way, with no threads."""


def once_after(monkeypatch, owner, method, rival):
    """Run `rival` as soon as the next call of a class's method has returned."""
    original = getattr(owner, method)

    def followed(*args, **options):
        monkeypatch.setattr(owner, method, original)
        result = original(*args, **options)
        rival()
        return result

    monkeypatch.setattr(owner, method, followed)
