"""The text form of a list of names, and what one list lacks of another.

A line is `subject: name name ...`. Under `subject requires` stands what a caller must give.
"""

REQUIRES = " requires"


def format_listing(pairs):
    names_of = {}
    for subject, names in pairs:
        names_of.setdefault(subject, {}).update(dict.fromkeys(names))
    lines = []
    for subject, names in sorted(names_of.items()):
        if names or not subject.endswith(REQUIRES):
            lines.append(" ".join([f"{subject}:", *names]) + "\n")
    return "".join(lines)


def parse_listing(text):
    pairs = (f"{line} ".partition(": ") for line in text.splitlines())
    return {subject: names.split() for subject, _, names in pairs}


def breaches(released, current):
    """Yields a sentence for each name that is gone, and each that a caller must now give."""
    for subject, names in released.items():
        if subject.endswith(REQUIRES):
            continue
        if subject not in current:
            yield f"{subject} is gone"
            continue
        for name in names:
            if name not in current[subject]:
                yield f"{subject} has lost {name}"
        for name in current.get(subject + REQUIRES, ()):
            if name not in released.get(subject + REQUIRES, ()):
                yield f"{subject} now requires {name}"
