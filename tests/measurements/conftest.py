from commands import afresh, trained  # noqa: F401
