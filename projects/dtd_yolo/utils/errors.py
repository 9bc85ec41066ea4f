"""Define the error for problems that the user can fix."""


class UserError(Exception):
    """Report a problem that the user can fix. Commands print its message without a traceback.

    The message is printed unchanged: pass anything that may be a URL through `urls.format_source`.
    """


def create_missing_extra_error(error: ModuleNotFoundError) -> UserError:
    return UserError(f'{error}. This needs the training extra: pip install ".[train]"')
