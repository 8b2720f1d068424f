"""What the tests of fusee.explain share."""

import inspect
import re
from pathlib import Path

import fusee


def line_of(function, text):
    """Where `text` first stands in the function, as messages give it."""
    lines, first = inspect.getsourcelines(function)
    number = first + next(index for index, line in enumerate(lines) if text in line)
    return f"{Path(inspect.getfile(function)).name}:{number}"


def reasons(compiled):
    """Why each trace but the first happened."""
    return re.findall(r"^Trace \d+, called at \S+ (.*)\.$", str(fusee.explain(compiled)), re.MULTILINE)[1:]


def programs(compiled):
    """The data behind the page, for each program of each trace."""
    (report,) = fusee.explain(compiled)._reports
    return [program for trace in report.describe().traces for program in trace.programs]
