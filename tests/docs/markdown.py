import re


def read_code_blocks(path, language):
    """Return the content of each fenced code block of `language` in a Markdown file."""
    return re.findall(rf"^```{language}\n(.*?)^```$", path.read_text("utf-8"), re.M | re.S)
