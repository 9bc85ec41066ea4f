import pytest

from dtd_yolo import UserError
from dtd_yolo.apis.errors import get_user_message
from dtd_yolo.cli.main import run_command


def test_run_command_bug_while_handling_os_error_is_raised():
    def fail_in_handler():
        try:
            open("absent").close()
        except OSError:
            return {}["bug"]

    with pytest.raises(KeyError):
        run_command(fail_in_handler)


def test_get_user_message_explicit_cause_is_followed():
    error = RuntimeError("wrapped by a library")
    error.__cause__ = UserError("the cause")
    assert get_user_message(error) == "the cause"


@pytest.mark.parametrize(("name", "is_user_error"), [("torch.nn", True), ("dtd_yolo.typo", False)])
def test_get_user_message_missing_module_is_user_error_only_for_training_extra(name, is_user_error):
    message = get_user_message(ModuleNotFoundError(f"No module named {name!r}", name=name))
    assert (message is not None) == is_user_error
